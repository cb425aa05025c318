package cli_test

import (
	"flag"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/cli"
)

// This is a whole program. Try "go run . call --greeting Ahoy greet --name Ann", or "go run . serve".
func ExampleMain() {
	greeting := flag.String("greeting", "Hello", "how to greet")

	type person struct {
		Name string `json:"name"`
	}
	tools := call.NewRegistry("greeter", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "greet", ReadOnly: true}, func(_ *call.Context, in person) (string, error) {
		return *greeting + ", " + in.Name, nil
	})
	cli.Main(tools)
}
