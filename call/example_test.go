package call_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/call/calltest"
	"github.com/callstead/callstead/mcp"
)

// demo stands in for the *testing.T that an example lacks.
type demo struct {
	testing.TB
	cleanups []func()
}

func (*demo) Helper()                           {}
func (*demo) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (*demo) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (d *demo) Cleanup(f func())                { d.cleanups = append(d.cleanups, f) }

func (d *demo) close() {
	for _, f := range slices.Backward(d.cleanups) {
		f()
	}
}

// try calls a tool as a client would.
func try(tools *call.Registry, name string, args any, options ...calltest.Options) *calltest.Result {
	t := new(demo)
	defer t.close()
	return calltest.Call(t, tools, name, args, options...)
}

func ExampleAddTool() {
	type Sum struct {
		A int `json:"a" description:"The first term."`
		B int `json:"b" default:"10" max:"100"`
	}
	tools := call.NewRegistry("maths", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "add", Description: "Add two numbers.", ReadOnly: true},
		func(_ *call.Context, in Sum) (int, error) { return in.A + in.B, nil })

	fmt.Println(try(tools, "add", map[string]any{"a": 5}).Text())
	fmt.Println(try(tools, "add", map[string]any{"b": 500}).Text())
	// Output:
	// 15
	// invalid arguments for add: "a" is required; "b" must be at most 100 (maximum), not 500
}

func ExampleAsk() {
	type Drink struct {
		Size  string `json:"size"  enum:"s=Small,l=Large"`
		Shots int    `json:"shots" min:"1" max:"3" default:"1"`
	}
	tools := call.NewRegistry("cafe", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "order"}, func(c *call.Context, _ struct{}) (string, error) {
		drink, err := call.Ask[Drink](c, "How would you like it?")
		if err != nil {
			return "", err
		}
		milk, err := call.Ask[string](c, "Which milk?", call.Field{Choices: call.Choices("oat", "cow")})
		if errors.Is(err, call.ErrDeclined) {
			milk = "no"
		} else if err != nil {
			return "", err
		}
		return fmt.Sprintf("%+v, %s milk", drink, milk), nil
	})

	answers := []calltest.Answer{calltest.Accept(map[string]any{"size": "l"}), calltest.Decline()}
	fmt.Println(try(tools, "order", nil, calltest.Options{Answers: answers}).Text())
	// Output: {Size:l Shots:1}, no milk
}

func ExampleConfirm() {
	tools := call.NewRegistry("mail", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "empty_bin"}, func(c *call.Context, _ struct{}) (string, error) {
		if err := call.Confirm(c, "Delete 12 messages for good?"); err != nil {
			return "", err
		}
		return "emptied", nil
	})

	for _, answer := range []calltest.Answer{calltest.Accept(true), calltest.Accept(false), calltest.Dismiss()} {
		fmt.Println(try(tools, "empty_bin", nil, calltest.Options{Answers: []calltest.Answer{answer}}).Text())
	}
	// Output:
	// emptied
	// the user declined
	// the user dismissed the question
}

func ExampleSleep() {
	tools := call.NewRegistry("mail", "1.0.0")
	remind := call.Tool{Name: "remind", Durable: true, Task: call.TaskOptional}
	call.AddTool(tools, remind, func(c *call.Context, _ struct{}) (string, error) {
		if err := call.Sleep(c, 24*time.Hour); err != nil { // outlasts any restart
			return "", err
		}
		return call.Step(c, "send", func(context.Context) (string, error) { return "reminded", nil })
	})

	fmt.Println(try(tools, "remind", nil, calltest.Options{SkipSleep: true}).Text())
	// Output: reminded
}

func ExampleAddResource() {
	tools := call.NewRegistry("cafe", "1.0.0")
	call.AddResource(tools, call.Resource{URI: "cafe://menu", CacheFor: time.Hour},
		func(*call.Context) ([]string, error) { return []string{"tea", "coffee"}, nil })

	t := new(demo)
	defer t.close()
	menu := calltest.Start(t, tools).Read("cafe://menu").Contents[0]
	fmt.Println(menu.MIMEType, menu.Text)
	// Output: application/json ["tea","coffee"]
}

func ExampleAskAll() {
	tools := call.NewRegistry("greeter", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "greet"}, func(c *call.Context, _ struct{}) (string, error) {
		name := call.FormQuestion[string]("What is your name?")
		greeting := call.SampleQuestion(call.Sampling{Prompt: "Greet in one word."})
		if err := call.AskAll(c, name, greeting); err != nil {
			return "", err
		}
		who, _ := name.Answer()
		reply, _ := greeting.Answer()
		return reply.Text() + ", " + who, nil
	})

	script := calltest.Options{Answers: []calltest.Answer{calltest.Accept("Ann")}, Replies: []mcp.Reply{calltest.Say("Ahoy")}}
	fmt.Println(try(tools, "greet", nil, script).Text())
	// Output: Ahoy, Ann
}

func ExampleCallback() {
	tools := call.NewRegistry("linker", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "link"}, func(c *call.Context, _ struct{}) (string, error) {
		callback, err := call.NewCallback(c)
		if err != nil {
			return "", err
		}
		query := url.Values{"redirect_uri": {callback.URL}, "state": {callback.State}}
		back, err := callback.Ask(c, "Sign in to link your account.", "https://id.example/authorize?"+query.Encode())
		if err != nil {
			return "", err
		}
		return "got the code " + back.Query().Get("code"), nil
	})

	browser := calltest.ComeBack(url.Values{"code": {"1234"}})
	fmt.Println(try(tools, "link", nil, calltest.Options{Answers: []calltest.Answer{browser}}).Text())
	// Output: got the code 1234
}

func ExampleSample() {
	type City struct {
		Name string `json:"name"`
	}
	weather := call.NewFunc("weather", "Today's weather in a city.", func(_ context.Context, in City) (string, error) {
		fmt.Println("looking up", in.Name)
		return "rain", nil
	})
	tools := call.NewRegistry("travel", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "pack"}, func(c *call.Context, in City) (string, error) {
		reply, err := call.Sample(c, call.Sampling{Prompt: "What do I pack for " + in.Name + "?", Funcs: []call.Func{weather}})
		if err != nil {
			return "", err
		}
		return reply.Text(), nil
	})

	model := []mcp.Reply{calltest.UseTool("weather", `{"name":"Bergen"}`), calltest.Say("An umbrella.")}
	fmt.Println(try(tools, "pack", City{"Bergen"}, calltest.Options{Replies: model}).Text())
	// Output:
	// looking up Bergen
	// An umbrella.
}

func ExampleStep() {
	tools := call.NewRegistry("shop", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "refund", Durable: true}, func(c *call.Context, _ struct{}) (string, error) {
		if err := call.Confirm(c, "Refund the order?"); err != nil {
			return "", err
		}
		return call.Step(c, "pay", func(context.Context) (string, error) {
			fmt.Println("paying")
			return "receipt 1", nil
		}, call.StepOptions{Retries: 3})
	})

	// The handler is crashed after every event, and still pays once.
	res := try(tools, "refund", nil, calltest.Options{Answers: []calltest.Answer{calltest.Accept(true)}, Replay: true})
	fmt.Println(res.Text(), "after", res.Attempts, "attempts")
	// Output:
	// paying
	// receipt 1 after 4 attempts
}

func ExampleInvoke() {
	tools := call.NewRegistry("shop", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "stock", ReadOnly: true}, func(*call.Context, struct{}) (int, error) { return 12, nil })
	call.AddTool(tools, call.Tool{Name: "report", ReadOnly: true}, func(c *call.Context, _ struct{}) (string, error) {
		res, err := call.Invoke(c, "stock", nil)
		if err != nil {
			return "", err
		}
		n, err := call.Decode[int](res)
		return fmt.Sprintf("%d in stock", n), err
	})

	fmt.Println(try(tools, "report", nil).Text())
	// Output: 12 in stock
}

func ExampleHidden() {
	type Host struct {
		User string `json:"user"`
		Plan string `json:"plan" default:"free"`
	}
	tools := call.NewRegistry("accounts", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "me"}, func(c *call.Context, _ struct{}) (Host, error) { return call.Hidden[Host](c) })

	fmt.Println(try(tools, "me", nil, calltest.Options{Hidden: map[string]any{"user": "ann"}}).Text())
	fmt.Println(try(tools, "me", nil).Text())
	// Output:
	// {"user":"ann","plan":"free"}
	// hidden context: "user" is required
}

func ExampleContext_Progress() {
	tools := call.NewRegistry("exporter", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "export"}, func(c *call.Context, _ struct{}) (rows int, _ error) {
		for rows < 100 && c.Err() == nil {
			rows++
			c.Progress(float64(rows), 100, "")
		}
		c.Logger("export").Info("stopped", "rows", rows)
		return rows, c.Err() // after a cancellation, the partial result
	})

	res := try(tools, "export", nil, calltest.Options{Cancel: calltest.AfterProgress(40)})
	fmt.Println(res.Text(), res.Logs[0].Text)
	// Output: 40 {"msg":"stopped","rows":40}
}

func ExampleRegistry_Use() {
	const language = call.Key[string]("language")
	tools := call.NewRegistry("greeter", "1.0.0")
	tools.Use(func(c *call.Context, next call.Handler) (any, error) {
		language.Set(c, c.Request().Header.Get("Accept-Language"))
		return next(c)
	})
	call.AddTool(tools, call.Tool{Name: "language"}, func(c *call.Context, _ struct{}) (string, error) {
		name, _ := language.Get(c)
		return name, nil
	})

	fmt.Println(try(tools, "language", nil, calltest.Options{Header: map[string][]string{"Accept-Language": {"nb"}}}).Text())
	// Output: nb
}

func ExampleLifespan() {
	tools := call.NewRegistry("spelling", "1.0.0")
	words := call.Lifespan(tools,
		func(context.Context) ([]string, error) { return strings.Fields("node worker step"), nil },
		func(context.Context, []string) error { fmt.Println("closed"); return nil })
	call.AddTool(tools, call.Tool{Name: "words"}, func(*call.Context, struct{}) (struct{}, error) {
		fmt.Println(words.Get())
		return struct{}{}, nil
	})

	try(tools, "words", nil)
	// Output:
	// [node worker step]
	// closed
}

func ExampleAddTemplate() {
	type Order struct {
		ID int `json:"id"`
	}
	tools := call.NewRegistry("shop", "1.0.0")
	call.AddTemplate(tools, call.Resource{URI: "shop://orders/{id}", Name: "order"},
		func(_ *call.Context, in Order) (string, error) { return fmt.Sprintf("order %d: two teas", in.ID), nil })

	t := new(demo)
	defer t.close()
	fmt.Println(calltest.Start(t, tools).Read("shop://orders/7").Contents[0].Text)
	// Output: order 7: two teas
}

func ExampleAddPrompt() {
	type Review struct {
		Tone string `json:"tone" enum:"kind,blunt" default:"kind"`
	}
	tools := call.NewRegistry("editor", "1.0.0")
	call.AddPrompt(tools, call.Prompt{Name: "review", Description: "Review the open file."},
		func(_ *call.Context, in Review) (string, error) { return "Review this file. Be " + in.Tone + ".", nil })

	t := new(demo)
	defer t.close()
	fmt.Println(calltest.Start(t, tools).Prompt("review", nil).Messages[0].Content.Text())
	// Output: Review this file. Be kind.
}
