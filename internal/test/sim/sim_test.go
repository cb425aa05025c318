// The simulation has one goroutine, so the race detector would only slow it.
//go:build !race

package sim

import (
	"flag"
	"reflect"
	"testing"
)

var seeds = flag.Uint64("seeds", 900, "how many stormy runs to simulate")

func mustHold(t *testing.T, p plan) *world {
	t.Helper()
	w := simulate(p)
	for _, v := range w.violations[:min(len(w.violations), 3)] {
		t.Errorf("%+v breaks promise %q %s", p, v.promise, v.text)
	}
	return w
}

func TestThePromisesHoldInAStorm(t *testing.T) {
	reached := map[string]int{}
	for seed := range *seeds {
		for what, n := range mustHold(t, plan{seed: seed, stormy: true}).reached {
			reached[what] += n
		}
	}
	t.Log(reached)
	for _, what := range []string{
		"claimed", "released", "suspended", "handed_over", "lost", "refused", "task_began", "answered", "step_started",
		"fenced", "ack_lost", "expired", "removed", "alarm", "erased", "blocked", "undoing", "suspended_on_calls", "permit",
		"completed", "tool_error", "cancelled", "timeout", "unknown",
	} {
		if reached[what] == 0 {
			t.Errorf("no run came to %q", what)
		}
	}
}

func TestThePromisesHoldWithACrashAfterEveryInput(t *testing.T) {
	runs := 0
	for seed := range *seeds / 150 {
		for input := range mustHold(t, plan{seed: seed}).inputs {
			mustHold(t, plan{seed: seed, crashAfter: input + 1})
			runs++
		}
	}
	t.Log(runs, "runs")
}

func TestOneKeyFromManyClientsAtOnceRunsTheToolOnce(t *testing.T) {
	for seed := range *seeds / 3 {
		mustHold(t, plan{seed: seed, sharedKey: true})
	}
}

func TestNoOwnerWritesAnErasedCallBack(t *testing.T) {
	erased := 0
	for seed := range uint64(100) {
		erased += mustHold(t, plan{seed: seed, lateFirstWrite: true}).reached["erased"]
	}
	if erased == 0 {
		t.Error("no run erased its call")
	}
}

func TestTheCheckerCatchesAStoreWithNoFence(t *testing.T) {
	missing := map[string]bool{"2": true, "3": true, "4": true, "6": true}
	for seed := uint64(0); len(missing) > 0 && seed < 2000; seed++ {
		for _, v := range simulate(plan{seed: seed, stormy: true, unfenced: true}).violations {
			delete(missing, v.promise)
		}
	}
	if len(missing) > 0 {
		t.Errorf("these promises seemed to hold without the fence: %v", inOrder(missing))
	}
}

func TestASeedRepeatsItsRun(t *testing.T) {
	for seed := range uint64(100) {
		p := plan{seed: seed, stormy: true}
		if a, b := simulate(p), simulate(p); a.inputs != b.inputs || !reflect.DeepEqual(a.outcomes, b.outcomes) {
			t.Fatalf("%+v ran in two ways", p)
		}
	}
}
