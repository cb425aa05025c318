package cluster_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/cluster"
	"github.com/callstead/callstead/mcp"
)

func TestADirectCallReadsMetaAsTheTransportsDo(t *testing.T) {
	o := operate(t, cluster.NodeConfig{})
	var runs atomic.Int32
	call.AddTool(o.reg, call.Tool{Name: "hidden", Durable: true}, func(c *call.Context, _ struct{}) (string, error) {
		return fmt.Sprint("run ", runs.Add(1), " of ", c.Hidden()), nil
	})
	o.Eventually(func() error { _, err := o.node.Call(t.Context(), "hidden", nil); return err })
	type object = map[string]any
	for _, tt := range []struct {
		meta mcp.Meta
		want string
	}{
		{mcp.Meta{"zap_context": object{"a": 1, "b": 1, "__zap_context_type__": "T"}, "callstead/context": object{"b": 2}}, "run 2 of map[a:1 b:2]"},
		{mcp.Meta{"callstead/idempotencyKey": 7}, "run 3 of map[]"},
		{mcp.Meta{"callstead/idempotencyKey": "7", "callstead/context": object{}}, "run 3 of map[]"},
		{mcp.Meta{"callstead/idempotencyKey": ""}, "must be a string that is not empty"},
		{mcp.Meta{"zap_context": "ann"}, `[zap_context] must be an object, not "ann"`},
	} {
		result, err := o.node.Call(t.Context(), "hidden", nil, call.CallOptions{Meta: tt.meta})
		got := fmt.Sprint(err)
		if err == nil {
			got = result.Text()
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("%v: got %q, want %q", tt.meta, got, tt.want)
		}
	}
}
