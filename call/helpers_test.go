package call_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/call/calltest"
)

type (
	none    = struct{}
	options = calltest.Options
)

func answers(list ...calltest.Answer) options { return options{Answers: list} }

// inBothEras runs test with a client of each era.
func inBothEras(t *testing.T, o options, test func(*testing.T, options)) {
	for name, legacy := range map[string]bool{"modern": false, "legacy": true} {
		o.Legacy = legacy
		t.Run(name, func(t *testing.T) { test(t, o) })
	}
}

// add registers a durable tool that takes no arguments.
func add[Out any](reg *call.Registry, name string, handler func(*call.Context) (Out, error)) {
	call.AddTool(reg, call.Tool{Name: name, Durable: true}, func(c *call.Context, _ none) (Out, error) { return handler(c) })
}

func run[Out any](t *testing.T, o options, handler func(*call.Context) (Out, error)) *calltest.Result {
	t.Helper()
	reg := call.NewRegistry("test", "1")
	add(reg, "tool", handler)
	return calltest.Call(t, reg, "tool", nil, o)
}

// inside runs body as a handler. Body must not stop the test.
func inside(t *testing.T, o options, body func(*call.Context)) *calltest.Result {
	t.Helper()
	ran := false
	res := run(t, o, func(c *call.Context) (none, error) { body(c); ran = true; return none{}, nil })
	if !ran {
		t.Fatalf("the handler did not finish: %v", res.Err)
	}
	return res
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

// sameJSON compares the values, without the members that the transport adds.
func sameJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	var a, b any
	if err := errors.Join(json.Unmarshal(got, &a), json.Unmarshal([]byte(want), &b)); err != nil {
		t.Errorf("%s: %v", got, err)
	}
	if object, ok := a.(map[string]any); ok && object["resultType"] != nil {
		delete(object, "resultType")
		delete(object, "_meta")
	}
	if !reflect.DeepEqual(a, b) {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v; want %v", err, want)
	}
}

func says(t *testing.T, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, want) {
		t.Errorf("%q does not say %q", text, want)
	}
}

func failsWith(t *testing.T, res *calltest.Result, code int, message string) {
	t.Helper()
	if res.Err == nil || res.Err.Code != code || !strings.Contains(res.Err.Message, message) {
		t.Errorf("got %#v and %s; want code %d and %q", res.Err, res.Raw, code, message)
	}
}

func panicOf(f func()) (value any) {
	defer func() { value = recover() }()
	f()
	return nil
}

// listed returns a member of a list's result.
func listed(t *testing.T, s *calltest.Server, method, member string, o ...options) json.RawMessage {
	t.Helper()
	var result map[string]json.RawMessage
	if res := s.Request(method, nil, o...); json.Unmarshal(res.Raw, &result) != nil {
		t.Fatalf("%s: %v", method, res.Err)
	}
	return result[member]
}
