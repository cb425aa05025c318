package call_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"testing"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/call/calltest"
	"github.com/callstead/callstead/mcp"
)

func TestAHandlerKnowsTheFactsOfItsRequest(t *testing.T) {
	ann := call.Caller{Subject: "ann", Tenant: "acme", Scopes: []string{"read"}, Claims: json.RawMessage(`{"a":1}`)}
	o := options{Caller: ann, Header: http.Header{"x-trace": {"7"}}, Meta: mcp.Meta{"acme/shard": "b"}, Lacks: mcp.CanListRoots}
	inBothEras(t, o, func(t *testing.T, o options) {
		reg := call.NewRegistry("test", "1")
		add(reg, "facts", func(c *call.Context) (string, error) {
			r := c.Request()
			equal(t, c.Caller(), ann)
			equal(t, []any{r.Transport, r.Client.Name, r.Header.Get("X-TRACE"), r.Meta["acme/shard"], r.Extra["shoe"], string(r.ProgressToken)},
				[]any{"memory", "calltest", "7", "b", 44.0, "1"})
			equal(t, []bool{r.SessionID != "", r.Protocol == "2025-11-25"}, []bool{o.Legacy, o.Legacy})
			equal(t, []any{c.Name(), c.Method(), c.Attempt(), c.Can(mcp.CanSample), c.Can(mcp.CanListRoots)}, []any{"facts", "tools/call", 1, true, false})
			return "seen", nil
		})
		res := calltest.Start(t, reg).Request("tools/call", map[string]any{"name": "facts", "shoe": 44}, o)
		equal(t, res.Text(), "seen")
	})
}

func TestAHelperGetsTheCallBackFromAPlainContext(t *testing.T) {
	equal(t, call.From(t.Context()), nil)
	inside(t, options{}, func(c *call.Context) {
		ctx, cancel := context.WithCancel(c)
		cancel()
		equal(t, call.From(ctx).ID(), c.ID())
		is(t, call.From(ctx).Err(), context.Canceled)
		is(t, c.Err(), nil)
	})
}

type host struct {
	User string `json:"user"`
	Plan string `json:"plan" default:"free"`
}

func TestHiddenContextIsReadWholeByKeyOrAsAType(t *testing.T) {
	for _, meta := range []mcp.Meta{
		{"callstead/context": map[string]any{"user": "ann", "seats": 3}},
		{"zap_context": map[string]any{"user": "ann", "seats": 3, "__zap_context_type__": "T"}},
	} {
		inside(t, options{Meta: meta}, func(c *call.Context) {
			equal(t, c.Hidden(), map[string]any{"user": "ann", "seats": 3.0})
			typed, err := call.Hidden[host](c)
			equal(t, []any{typed, err}, []any{host{"ann", "free"}, nil})
			seats, _ := call.HiddenKey(c, "seats", 1)
			region, _ := call.HiddenKey(c, "region", "eu")
			equal(t, []any{seats, region}, []any{3, "eu"})
			_, err = call.HiddenKey(c, "user", 0)
			says(t, err, `hidden context: "user"`)
		})
	}
}

func TestATypedHiddenContextFailsClosed(t *testing.T) {
	reg := call.NewRegistry("test", "1")
	call.AddTool(reg, call.Tool{Name: "who"}, func(c *call.Context, _ host) (host, error) { return call.Hidden[host](c) })
	s, forged := calltest.Start(t, reg), host{User: "root"}
	equal(t, s.Call("who", forged).Text(), `hidden context: "user" is required`)
	says(t, s.Call("who", forged, options{Hidden: map[string]int{"user": 1}}).Text(), `"user" must be of type string`)
	equal(t, calltest.Value[host](t, s.Call("who", forged, options{Hidden: host{"ann", "pro"}})), host{"ann", "pro"})
}

func TestProgressStartsAtZeroAndOnlyRises(t *testing.T) {
	res := inside(t, options{}, func(c *call.Context) {
		for _, value := range []float64{-1, 0, 0, math.NaN(), 2, 1, math.Inf(1)} {
			c.Progress(value, math.NaN(), "working")
		}
	})
	var got [][2]float64
	for _, p := range res.Progress {
		got = append(got, [2]float64{p.Value, p.Total})
	}
	equal(t, got, [][2]float64{{0, 0}, {2, 0}})
}

type costly struct{ formatted *bool }

func (c costly) String() string { *c.formatted = true; return "" }

func (c costly) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

func TestLogsAreNotFormattedUnlessSomeoneListens(t *testing.T) {
	inBothEras(t, options{LogLevel: mcp.LevelNotice}, func(t *testing.T, o options) {
		formatted := false
		res := inside(t, o, func(c *call.Context) {
			c.Infof("%v", costly{&formatted})
			c.Log(mcp.LevelDebug, "", costly{&formatted})
			c.Logger("").Info("", "value", costly{&formatted})
			c.Warningf("%d left", 2)
			c.Log(mcp.LevelAlert, "db", map[string]int{"lag": 3})
			c.Log(mcp.LevelError, "", errors.New("broken"))
			log := c.Logger("http").With("level", 1).WithGroup("req")
			log.Log(c, slog.LevelInfo+2, "slow", "ms", 9)
			log.Log(c, slog.LevelError+100, "down")
		})
		equal(t, formatted, false)
		equal(t, res.Logs, []calltest.Log{
			{Level: mcp.LevelWarning, Text: "2 left"},
			{Level: mcp.LevelAlert, Logger: "db", Text: `{"lag":3}`},
			{Level: mcp.LevelError, Text: "broken"},
			{Level: mcp.LevelNotice, Logger: "http", Text: `{"msg":"slow","level":1,"req":{"ms":9}}`},
			{Level: mcp.LevelEmergency, Logger: "http", Text: `{"msg":"down","level":1}`},
		})
	})
}

func TestACancelledToolCleansUpAndReturnsWhatItHas(t *testing.T) {
	inBothEras(t, options{Cancel: calltest.AfterProgress(2)}, func(t *testing.T, o options) {
		res := run(t, o, func(c *call.Context) (rows []int, _ error) {
			for row := 1; c.Err() == nil; row++ {
				rows = append(rows, row)
				c.Progress(float64(row), 0, "")
			}
			c.Infof("%v", context.Cause(c))
			is(t, call.Do(c, "more", func(context.Context) error { return nil }), context.Canceled)
			return rows, c.Err()
		})
		failsWith(t, res, mcp.CodeCancelled, "")
		equal(t, calltest.Value[[]int](t, res), []int{1, 2})
		equal(t, res.Logs, []calltest.Log{{Level: mcp.LevelInfo, Text: "the test cancelled the call"}})
	})
}

func TestMiddlewareRunsInOrderAndMayAnswerItself(t *testing.T) {
	const trail = call.Key[string]("trail")
	mark := func(letter string) call.Middleware {
		return func(c *call.Context, next call.Handler) (any, error) {
			before, _ := trail.Get(c)
			trail.Set(c, before+letter)
			return next(c)
		}
	}
	handler := func(c *call.Context, _ none) (string, error) { got, _ := trail.Get(c); return got, nil }
	reg := call.NewRegistry("test", "1")
	call.AddTool(reg, call.Tool{Name: "open"}, handler)
	call.AddTool(reg, call.Tool{Name: "shut"}, handler)
	call.AddPrompt(reg, call.Prompt{Name: "prompt"}, handler)
	reg.Use(mark("a"), mark("b"))
	reg.Use(func(c *call.Context, next call.Handler) (any, error) {
		if c.Name() == "shut" {
			return mcp.Text{Text: "closed for " + string(c.Arguments())}, nil
		}
		return next(c)
	})
	s := calltest.Start(t, reg)
	equal(t, []string{s.Call("open", nil).Text(), s.Call("open", nil).Text(), s.Call("shut", none{}).Text()}, []string{"ab", "ab", "closed for {}"})
	equal(t, s.Prompt("prompt", nil).Messages, []mcp.Message{mcp.User("ab")})
}

func TestSessionValuesLastFromCallToCall(t *testing.T) {
	const visits = call.SessionKey[int]("visits")
	reg := call.NewRegistry("test", "1")
	add(reg, "visit", func(c *call.Context) (int, error) {
		n, _, err := visits.Get(c)
		if err != nil {
			return 0, err
		}
		return n + 1, visits.Set(c, n+1)
	})
	add(reg, "forget", func(c *call.Context) (none, error) { return none{}, visits.Delete(c) })
	s := calltest.Start(t, reg)
	as := func(subject, tool string) string {
		return s.Call(tool, nil, options{Legacy: true, Caller: call.Caller{Subject: subject}}).Text()
	}
	equal(t, []string{as("ann", "visit"), as("ann", "visit"), as("bob", "visit"), as("ann", "forget"), as("ann", "visit")}, []string{"1", "2", "1", "", "1"})
	equal(t, s.Call("visit", nil).Text(), call.ErrNoSession.Error())
}

func TestSharedValuesStartInOrderAndStopInReverse(t *testing.T) {
	var happened []string
	stop := func(_ context.Context, name string) error { happened = append(happened, "stop "+name); return nil }
	reg := call.NewRegistry("test", "1")
	db := call.Lifespan(reg, func(context.Context) (string, error) { return "db", nil }, stop)
	cache := call.Lifespan(reg, func(context.Context) (string, error) { return "cache of " + db.Get(), nil }, stop)
	add(reg, "use", func(*call.Context) (string, error) { return cache.Get(), nil })
	says(t, panicOf(func() { db.Get() }), "before it started")
	t.Run("serving", func(t *testing.T) { happened = append(happened, calltest.Call(t, reg, "use", nil).Text()) })
	equal(t, happened, []string{"cache of db", "stop cache of db", "stop db"})
}

func TestTheServerDescribesItself(t *testing.T) {
	reg := call.NewRegistry("shop", "1.2.3")
	reg.Describe(call.ServerInfo{Title: "Shop", Instructions: "Search first."})
	discovered := string(calltest.Start(t, reg).Request("server/discover", nil).Raw)
	says(t, discovered, `"name":"shop","version":"1.2.3","title":"Shop"`)
	says(t, discovered, `"instructions":"Search first."`)
}
