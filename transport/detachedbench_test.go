//go:build unix

package transport_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/cluster"
)

// BenchmarkDetached compares the processor time of a call with one step, whether it is
// durable or detached too. The store is on disk, in the same process, and is counted.
func BenchmarkDetached(b *testing.B) {
	for _, fsync := range []bool{false, true} {
		for _, callers := range []int{1, 64} {
			for _, tool := range []call.Tool{{Name: "durable", Durable: true}, {Name: "detached", Durable: true, Detached: true}} {
				b.Run(fmt.Sprintf("%s/callers=%d/fsync=%v", tool.Name, callers, fsync), func(b *testing.B) { benchmarkOneStep(b, tool, callers, fsync) })
			}
		}
	}
}

func benchmarkOneStep(b *testing.B, definition call.Tool, callers int, fsync bool) {
	var config cluster.NodeConfig
	config.Embedded.DataDir, config.Embedded.Fsync = b.TempDir(), fsync
	f := startFleet(b, 1, config)
	var steps, next atomic.Int64
	call.AddTool(f.nodes[0].registry, definition, func(c *call.Context, _ obj) (string, error) {
		return "done", call.Do(c, "step", func(context.Context) error { steps.Add(1); return nil })
	})
	c, handler := f.dial(b, "http", modern, ""), f.nodes[0].Transports().Handler()
	text := c.text(1, "tools/call", tool(definition.Name, obj{"id": "NUMBER"}))
	header := http.Header{"Content-Type": {"application/json"}, "Mcp-Protocol-Version": {modern}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {definition.Name}}
	model := httptest.NewRequest(http.MethodPost, f.url()+"/mcp", nil)
	model.Header = header

	b.ReportAllocs()
	b.ResetTimer()
	before := processorTime()
	var calling sync.WaitGroup
	for range callers {
		calling.Go(func() {
			for n := next.Add(1); n <= int64(b.N); n = next.Add(1) {
				body, request := strings.Replace(text, "NUMBER", strconv.FormatInt(n, 10), 1), *model
				request.Body, request.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
				handler.ServeHTTP(&sink{header: http.Header{}}, &request)
			}
		})
	}
	calling.Wait()
	b.StopTimer()
	time.Sleep(3 * time.Second) // what the store does behind the replies counts too, and some of it is a second late
	b.ReportMetric(float64((processorTime()-before).Microseconds())/float64(b.N), "cpu-µs/op")
	if steps.Load() != int64(b.N) {
		b.Fatalf("%d calls ran %d steps", b.N, steps.Load())
	}
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
