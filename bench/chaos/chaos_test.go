package main

import (
	"os"
	"slices"
	"testing"

	"github.com/callstead/callstead/bench/chaos/check"
	"github.com/callstead/callstead/internal/test/testbed"
)

// play runs a short form. If the test fails, its evidence is kept.
func play(t *testing.T, o options) check.Report {
	t.Helper()
	t.Parallel()
	bed := testbed.New(t)
	bed.NeedSignals()
	if testing.Short() {
		t.Skip("breaks a real cluster, which takes a while")
	}
	dir, err := os.MkdirTemp("", "chaos-")
	bed.Must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the evidence is in", dir)
		} else {
			bed.Must(os.RemoveAll(dir))
		}
	})
	o.seed, o.clusters, o.clients, o.programs, o.dir, o.log = 1, 1, 12, 60, dir, t.Output()
	bed.Must(o.run(t.Context()))
	report, err := judge(dir)
	bed.Must(err)
	t.Log("\n" + summary(report))
	return report
}

func TestPromisesHoldThroughEveryKindOfFault(t *testing.T) {
	r := play(t, options{mode: "random", faults: 19, calls: 300})
	if len(r.Violations) > 0 {
		t.Errorf("broken: %q", r.Broken())
	}
	if len(r.Faults) != 8 || r.Interrupted == 0 || r.Unattended == 0 || r.Trespasses == 0 || r.Locks == 0 || r.Detached == 0 {
		t.Error("the run was too gentle to prove anything")
	}
}

func TestNoDurableCallFailsInARollingRestart(t *testing.T) {
	if r := play(t, options{mode: "rolling", faults: 6, calls: 100}); len(r.Violations) > 0 || r.Finished == 0 {
		t.Errorf("%d calls finished; broken: %q", r.Finished, r.Broken())
	}
}

func TestThawedOwnerIsFenced(t *testing.T) {
	if r := play(t, options{mode: "zombie"}); len(r.Violations) > 0 || r.Finished != zombieCalls {
		t.Errorf("%d calls finished; broken: %q", r.Finished, r.Broken())
	}
}

func TestCheckerCatchesABuildWithoutFencing(t *testing.T) {
	if r := play(t, options{mode: "zombie", tags: "nofence"}); !slices.Contains(r.Broken(), check.RanAgain) {
		t.Errorf("broken: %q, want %q", r.Broken(), check.RanAgain)
	}
}
