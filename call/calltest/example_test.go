package calltest_test

import (
	"context"
	"testing"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/call/calltest"
)

var t *testing.T // that of the test which holds the example

func ExampleRun() {
	deleted := 0
	remove := func(c *call.Context, _ struct{}) (int, error) {
		if err := call.Confirm(c, "Delete the draft?"); err != nil {
			return 0, err
		}
		return call.Step(c, "delete", func(context.Context) (int, error) {
			deleted++
			return deleted, nil
		})
	}

	res := calltest.Run(t, call.Tool{Durable: true}, remove, struct{}{}, calltest.Options{
		Answers: []calltest.Answer{calltest.Accept(true)},
		Replay:  true,
	})
	if n := calltest.Value[int](t, res); n != 1 || deleted != 1 {
		t.Errorf("the tool reported %d and deleted %d", n, deleted)
	}
}

// One server takes many calls. A legacy client keeps its session between them.
func ExampleStart() {
	const visits = call.SessionKey[int]("visits")
	tools := call.NewRegistry("counter", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "visit"}, func(c *call.Context, _ struct{}) (int, error) {
		n, _, err := visits.Get(c)
		if err != nil {
			return 0, err
		}
		return n + 1, visits.Set(c, n+1)
	})

	server, client := calltest.Start(t, tools), calltest.Options{Legacy: true}
	server.Call("visit", nil, client)
	if n := calltest.Value[int](t, server.Call("visit", nil, client)); n != 2 {
		t.Errorf("the second visit was number %d", n)
	}
}
