// Command server is the program that a chaos run breaks: the callstead command,
// with tools whose handlers are generated from a seed.
//
// It uses only the API of the first release, so that it builds against that
// too. A file that needs more has the constraint "//go:build !firstrelease".
package main

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/cli"
)

// The names of the generated tools. They differ only in who offers them, and in that the nodes detach the last.
const (
	anywhere = "generated"
	onWorker = "generated_on_worker"
	detached = "generated_detached"
)

// role is "worker", "node" for a node that runs handlers, or empty for one that does not.
var role = os.Getenv("CHAOS_ROLE")

func main() {
	tools := call.NewRegistry("chaos", "1")
	if role != "" {
		call.AddTool(tools, call.Tool{Name: anywhere, Durable: true, Task: call.TaskOptional}, generated)
		call.AddTool(tools, call.Tool{Name: detached, Durable: true}, generated)
		call.AddTool(tools, call.Tool{Name: "ballast", Durable: true, Private: true}, ballast)
	}
	if role == "worker" {
		call.AddTool(tools, call.Tool{Name: onWorker, Durable: true, Task: call.TaskOptional}, generated)
	}
	cli.Main(tools)
}

type ballastInput struct {
	Bytes int `json:"bytes"`
	MS    int `json:"ms"`
}

// ballast takes up room in the store for a while. It reports progress once it does.
func ballast(c *call.Context, in ballastInput) (string, error) {
	if _, err := call.Step(c, "fill", func(context.Context) (string, error) { return strings.Repeat("x", in.Bytes), nil }); err != nil {
		return "", err
	}
	c.Progress(1, 1, "")
	return "", work(c, time.Duration(in.MS)*time.Millisecond)
}
