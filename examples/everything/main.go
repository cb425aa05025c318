// Everything serves the fixtures of the official MCP conformance suite, using
// only Callstead's public API. It doubles as a tour of that API.
//
//	everything --listen 127.0.0.1:3001             # a node that runs the handlers itself
//	everything worker --nats nats://127.0.0.1:4222 # a worker for other nodes
package main

import (
	"os"
	"slices"
	"strings"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/cli"
)

func main() {
	// Without a subcommand, the flags are those of a node.
	if len(os.Args) == 1 || strings.HasPrefix(os.Args[1], "-") {
		os.Args = slices.Insert(os.Args, 1, "serve")
	}
	cli.Main(registry())
}

func registry() *call.Registry {
	reg := call.NewRegistry("everything", "1.0.0")
	reg.Describe(call.ServerInfo{Title: "Everything", Instructions: "Each tool, prompt and resource shows one feature of MCP."})
	addContent(reg)
	addReports(reg)
	addSchemas(reg)
	addChanges(reg)
	addForms(reg)
	addRounds(reg)
	addTasks(reg)
	addPrompts(reg)
	addResources(reg)
	return reg
}

// addPlain registers a read-only tool that takes no arguments.
func addPlain[Out any](reg *call.Registry, name, description string, handler func(*call.Context) (Out, error)) {
	call.AddTool(reg, call.Tool{Name: name, Description: description, ReadOnly: true},
		func(c *call.Context, _ struct{}) (Out, error) { return handler(c) })
}
