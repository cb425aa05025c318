package call_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/call/calltest"
	"github.com/callstead/callstead/mcp"
)

type search struct {
	Query string   `json:"query" min:"1" description:"What to find." header:"Query"`
	Limit int      `json:"limit" max:"50" default:"10"`
	Tags  []string `json:"tags,omitempty"`
	After *int64   `json:"after"`
}

func same[T any](_ *call.Context, in T) (T, error) { return in, nil }

func TestAToolIsListedWithTheSchemasOfItsTypes(t *testing.T) {
	reg := call.NewRegistry("test", "1")
	call.AddTool(reg, call.Tool{Name: "a", Title: "A", Description: "Finds.", ReadOnly: true, OpenWorld: new(false), Icons: []mcp.Icon{{Source: "data:,"}}},
		func(*call.Context, search) ([]int, error) { return nil, nil })
	add(reg, "b", func(*call.Context) (string, error) { return "", nil })
	sameJSON(t, listed(t, calltest.Start(t, reg), "tools/list", "tools"), `[
		{"name": "a", "title": "A", "description": "Finds.", "icons": [{"src": "data:,"}],
		 "annotations": {"readOnlyHint": true, "openWorldHint": false},
		 "inputSchema": {"type": "object", "required": ["query"], "properties": {
			"query": {"type": "string", "minLength": 1, "description": "What to find.", "x-mcp-header": "Query"},
			"limit": {"type": "integer", "maximum": 50, "default": 10},
			"tags": {"type": "array", "items": {"type": "string"}},
			"after": {"type": "integer"}}},
		 "outputSchema": {"type": "object", "required": ["result"], "properties": {"result": {"type": "array", "items": {"type": "integer"}}}}},
		{"name": "b", "inputSchema": {"type": "object", "properties": {}}}]`)
}

func TestArgumentsAreMendedOrExplained(t *testing.T) {
	reg := call.NewRegistry("test", "1")
	call.AddTool(reg, call.Tool{Name: "lenient"}, same[search])
	call.AddTool(reg, call.Tool{Name: "strict", Strict: true}, same[search])
	s := calltest.Start(t, reg)
	for _, tt := range []struct {
		tool, args, want string
		isError          bool
	}{
		{"lenient", `{"query":"42","limit":null,"other":1}`, `{"query":"42","limit":10}`, false},
		{"lenient", `{"query":"a","limit":"7","tags":"[\"x\"]","after":9007199254740993}`, `{"query":"a","limit":7,"tags":["x"],"after":9007199254740993}`, false},
		{"lenient", `{"query":"a","LIMIT":1000}`, `{"query":"a","limit":10}`, false},
		{"lenient", `null`, `invalid arguments for lenient: "query" is required`, true},
		{"lenient", `{"query":"a","limit":51}`, `"limit" must be at most 50 (maximum), not 51`, true},
		{"lenient", `{"query":"a","after":99999999999999999999}`, `"after" does not fit the type int64`, true},
		{"strict", `{"query":"a","limit":"7"}`, `"limit" must be of type integer, not string`, true},
		{"strict", `{"query":"a","other":1}`, `"other" is not a known field`, true},
	} {
		res := s.Call(tt.tool, json.RawMessage(tt.args))
		says(t, res.Text(), tt.want)
		equal(t, res.IsError, tt.isError)
	}
}

func TestARawSchemaIsKeptAndEnforced(t *testing.T) {
	reg := call.NewRegistry("test", "1")
	const schema = `{"type":"object","properties":{"n":{"type":"integer","multipleOf":2,"default":4}}}`
	call.AddTool(reg, call.Tool{Name: "even", InputSchema: json.RawMessage(schema)}, same[json.RawMessage])
	s := calltest.Start(t, reg)
	sameJSON(t, listed(t, s, "tools/list", "tools"), `[{"name":"even","inputSchema":`+schema+`}]`)
	equal(t, string(s.Call("even", nil).Structured), `{"n":4}`)
	says(t, s.Call("even", map[string]int{"n": 3}).Text(), `"n" breaks a rule: multipleOf`)
}

func returning[Out any](t *testing.T, tool call.Tool, out Out) *calltest.Result {
	t.Helper()
	return calltest.Run(t, tool, func(*call.Context, none) (Out, error) { return out, nil }, none{})
}

func TestEachKindOfResult(t *testing.T) {
	type color string
	text := func(s string) string { return fmt.Sprintf(`"content":[{"type":"text","text":%q}]`, s) }
	var plain call.Tool
	byHand := call.Tool{OutputSchema: json.RawMessage(`{"type":"string"}`)}
	for want, res := range map[string]*calltest.Result{
		text("<hi>"):   returning(t, plain, "<hi>"),
		`"content":[]`: returning(t, plain, none{}),
		text("15") + `,"structuredContent":{"result":15}`:                        returning(t, plain, 15),
		text("red") + `,"structuredContent":{"result":"red"}`:                    returning(t, plain, color("red")),
		text("own") + `,"structuredContent":{"result":"own"}`:                    returning(t, byHand, "own"),
		text("[]") + `,"structuredContent":{"result":[]}`:                        returning(t, plain, []int(nil)),
		text("true") + `,"structuredContent":{"result":true}`:                    returning[any](t, plain, true),
		text(`{"a":1}`) + `,"structuredContent":{"a":1}`:                         returning(t, plain, &mcp.ToolResult{Structured: json.RawMessage(`{"a":1}`)}),
		text("no") + `,"isError":true`:                                           returning(t, byHand, mcp.ToolResult{Content: mcp.Blocks{mcp.Text{Text: "no"}}, IsError: true}),
		`"content":[{"type":"image","data":"AQ==","mimeType":"image/png"}]`:      returning(t, plain, mcp.Image{Data: []byte{1}, MIMEType: "image/png"}),
		`"content":[{"type":"resource_link","uri":"shop://menu","name":"menu"}]`: returning(t, plain, []mcp.Content{mcp.ResourceLink{URI: "shop://menu", Name: "menu"}}),
	} {
		sameJSON(t, res.Raw, "{"+want+"}")
	}
}

func TestAResultThatBreaksItsSchemaIsNotSent(t *testing.T) {
	failsWith(t, returning(t, call.Tool{}, search{Limit: 99}), mcp.CodeInternalError, `its result is invalid: "limit" must be at most 50`)
	byHand := call.Tool{OutputSchema: json.RawMessage(`{"type":"object"}`)}
	failsWith(t, returning(t, byHand, mcp.Text{Text: "words"}), mcp.CodeInternalError, "no structured content")
}

func TestAnErrorIsForTheModelUnlessItIsTheProtocols(t *testing.T) {
	failing := func(err error) *calltest.Result {
		return run(t, options{}, func(*call.Context) (int, error) { return 7, err })
	}
	sameJSON(t, failing(errors.New("out of stock")).Raw, `{"content":[{"type":"text","text":"out of stock"}],"isError":true}`)
	failsWith(t, failing(fmt.Errorf("wrapped: %w", mcp.Errorf(1234, "own"))), 1234, "own")
	failsWith(t, failing(fmt.Errorf("the bank hung up: %w", call.ErrOutcomeUnknown)), mcp.CodeOutcomeUnknown, "the bank hung up")
}

func TestAPanicIsOneErrorWithoutATrace(t *testing.T) {
	reg := call.NewRegistry("test", "1")
	add(reg, "bad", func(*call.Context) (string, error) { panic("as the test wants") })
	add(reg, "good", func(*call.Context) (string, error) { return "fine", nil })
	s := calltest.Start(t, reg)
	res := s.Call("bad", nil)
	failsWith(t, res, mcp.CodeInternalError, "failed unexpectedly")
	if text := fmt.Sprint(res.Err); strings.Contains(text, ".go") || strings.Contains(text, "as the test wants") {
		t.Errorf("the client was told %q", text)
	}
	equal(t, s.Call("good", nil).Text(), "fine")
}

func TestAWrongDefinitionFailsAtRegistration(t *testing.T) {
	reg := call.NewRegistry("test", "1")
	type floatHeader struct {
		X float64 `header:"X"`
	}
	for want, register := range map[string]func(){
		`tool "a b": a name must be`:       func() { call.AddTool(reg, call.Tool{Name: "a b"}, same[none]) },
		"string is no JSON object":         func() { call.AddTool(reg, call.Tool{Name: "a"}, same[string]) },
		`field "C": JSON cannot hold`:      func() { call.AddTool(reg, call.Tool{Name: "a"}, same[struct{ C chan int }]) },
		`"X" cannot be sent as the header`: func() { call.AddTool(reg, call.Tool{Name: "a"}, same[floatHeader]) },
		`"type": "object" at its root`:     func() { call.AddTool(reg, call.Tool{Name: "a", InputSchema: []byte(`{}`)}, same[none]) },
		"output: invalid schema":           func() { call.AddTool(reg, call.Tool{Name: "a", OutputSchema: []byte(`{"type":1}`)}, same[none]) },
		"TaskLater needs Task":             func() { call.AddTool(reg, call.Tool{Name: "a", TaskLater: true}, same[none]) },
		"its handler is nil":               func() { call.AddTool[none, none](reg, call.Tool{Name: "a"}, nil) },
		"for a template use AddTemplate": func() {
			call.AddResource(reg, call.Resource{URI: "shop://{id}"}, func(*call.Context) (string, error) { return "", nil })
		},
		`its input requires "query"`: func() { call.AddTemplate(reg, call.Resource{URI: "shop://{id}"}, same[search]) },
	} {
		says(t, panicOf(register), want)
	}
}

func TestScopesHideAToolEvenFromOtherTools(t *testing.T) {
	reg := call.NewRegistry("test", "1")
	call.AddTool(reg, call.Tool{Name: "wipe", Scopes: []string{"ops"}}, same[none])
	add(reg, "nested", func(c *call.Context) (bool, error) {
		_, direct := call.Invoke(c, "wipe", nil)
		_, offered := call.Sample(c, call.Sampling{Prompt: "Go.", Tools: []string{"wipe"}})
		return errors.Is(direct, call.ErrNotFound) && errors.Is(offered, call.ErrNotFound), nil
	})
	s := calltest.Start(t, reg)
	guest, operator := options{Caller: call.Caller{Subject: "ann"}}, options{Caller: call.Caller{Subject: "bob", Scopes: []string{"ops"}}}
	equal(t, strings.Contains(string(listed(t, s, "tools/list", "tools", guest)), "wipe"), false)
	failsWith(t, s.Call("wipe", nil, guest), mcp.CodeInvalidParams, "unknown tool")
	equal(t, calltest.Value[bool](t, s.Call("nested", nil, guest)), true)
	equal(t, s.Call("wipe", nil, operator).Err, nil)
}

func TestDeclaredNeedsAreCheckedBeforeTheHandlerRuns(t *testing.T) {
	res := calltest.Run(t, call.Tool{Needs: mcp.CanSample}, same[none], none{}, options{Lacks: mcp.CanSample})
	failsWith(t, res, mcp.CodeMissingCapability, "sampling")
	equal(t, res.Attempts, 0)
}

func TestToolsChangeAtRunTimeAndTheNewestVersionServes(t *testing.T) {
	reg := call.NewRegistry("test", "1")
	s := calltest.Start(t, reg)
	for _, version := range []string{"1.10.0", "1.9.0"} {
		call.AddTool(reg, call.Tool{Name: "v", Version: version}, func(*call.Context, none) (string, error) { return version, nil })
	}
	equal(t, s.Call("v", nil).Text(), "1.10.0")
	equal(t, []bool{reg.RemoveTool("v"), reg.RemoveTool("v")}, []bool{true, false})
	failsWith(t, s.Call("v", nil), mcp.CodeInvalidParams, "unknown tool")
}

func TestADeadlineEndsTheContext(t *testing.T) {
	cause := make(chan error, 1)
	res := calltest.Run(t, call.Tool{Timeout: 100 * time.Millisecond}, func(c *call.Context, _ none) (none, error) {
		<-c.Done()
		cause <- context.Cause(c)
		return none{}, c.Err()
	}, none{})
	failsWith(t, res, mcp.CodeDeadline, "")
	if res.Attempts > 0 { // on a stalled machine the deadline may pass first
		is(t, <-cause, context.DeadlineExceeded)
	}
}

func TestATaskMayBeginAfterAQuestionAndAskAgain(t *testing.T) {
	tool := call.Tool{Durable: true, Task: call.TaskRequired, TaskLater: true}
	handler := func(c *call.Context, _ none) (string, error) {
		name, err := call.Ask[string](c, "Name?")
		if err == nil {
			err = call.BeginTask(c)
		}
		if err == nil {
			err = call.Confirm(c, "Sure?")
		}
		return name, err
	}
	o := answers(calltest.Accept("Ann"), calltest.Accept(true))
	equal(t, calltest.Run(t, tool, handler, none{}, o).Text(), "Ann")
	o.Replay = true
	equal(t, calltest.Run(t, tool, handler, none{}, o).Text(), "Ann")
	failsWith(t, calltest.Run(t, tool, handler, none{}, options{Lacks: mcp.CanPollTasks}), mcp.CodeMissingCapability, "tasks")
}
