package languages

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callstead/callstead/internal/protocol/dial"
	"github.com/callstead/callstead/internal/test/scenario"
)

// BenchmarkCall makes one call at a time: of a server alone, and then through a node and a
// bridge or worker. A tenth of the difference between 11 steps and 1 is the cost of a step.
func BenchmarkCall(b *testing.B) {
	for _, s := range []server{native, goSDK, typescript, fastMCP} {
		b.Run(s.name, func(b *testing.B) {
			if s.command != nil {
				conn := direct(b, s)
				b.Run("bare", func(b *testing.B) { measure(b, conn, 1) })
			}
			r := newRig(b)
			r.serve(s)
			conn, err := r.dial("")
			r.Must(err)
			defer conn.Close()
			for _, steps := range []int{1, 11} {
				b.Run(fmt.Sprint("steps=", steps), func(b *testing.B) { measure(b, conn, steps) })
			}
		})
	}
}

func measure(b *testing.B, conn *dial.Conn, steps int) {
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		params := mcp.CallToolParams{Name: "steps", Arguments: scenario.Input{ID: "x", N: steps}}
		if text, err := textOf(conn.CallTool(b.Context(), params, dial.Handlers{})); text != "done" {
			b.Fatal(text, err)
		}
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
}
