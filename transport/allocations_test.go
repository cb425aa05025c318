//go:build !race

package transport_test

import "testing"

// The counts cover all of a call but net/http: transport, actors, handler and
// history. The bounds leave room for the node's own background work.
func TestACallStaysWithinItsAllocations(t *testing.T) {
	for _, c := range []struct {
		name, version string
		params        obj
		most          float64
	}{
		{"modern echo", modern, tool("echo", obj{"text": "hello"}), 70},
		{"legacy echo", legacy, tool("echo", obj{"text": "hello"}), 75},
	} {
		// Hiding the *testing.T keeps the test from running beside others, whose allocations would count.
		call := repeatable(struct{ testing.TB }{t}, c.version, c.params, 1)
		if got := testing.AllocsPerRun(2000, call); got > c.most {
			t.Errorf("%s takes %.0f allocations, and the bound is %.0f", c.name, got, c.most)
		}
	}
}
