// Command slow is a Callstead program whose one tool takes its time, and holds
// its arguments meanwhile.
package main

import (
	"fmt"
	"time"

	"github.com/callstead/callstead/bench/internal/probe"
	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/cli"
)

func main() {
	probe.Start()
	tools := call.NewRegistry("slow", "1")
	call.AddTool(tools, call.Tool{Name: "weigh", Description: "Wait, and then return the size of the text."}, weigh)
	cli.Main(tools)
}

type weighInput struct {
	Text    string `json:"text"`
	DelayMS int    `json:"delay_ms"`
}

func weigh(c *call.Context, in weighInput) (string, error) {
	select {
	case <-time.After(time.Duration(in.DelayMS) * time.Millisecond):
		return fmt.Sprintf("weighed %d bytes", len(in.Text)), nil
	case <-c.Done():
		return "", c.Err()
	}
}
