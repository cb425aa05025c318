package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/callstead/callstead/bench/chaos/check"
)

// examples is how many violations of each rule a summary spells out.
const examples = 5

func summary(r check.Report) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	var faults []string
	for _, action := range slices.Sorted(maps.Keys(r.Faults)) {
		faults = append(faults, fmt.Sprint(r.Faults[action], " ", action))
	}
	fmt.Fprintf(w, "faults\t%s\n", strings.Join(faults, ", "))
	fmt.Fprintf(w, "calls\t%d, of which %d ran generated handlers, %d of them detached\n", r.Calls, r.Generated, r.Detached)
	fmt.Fprintf(w, "  finished\t%d, of which %d after a broken request\n", r.Finished, r.Interrupted)
	fmt.Fprintf(w, "  went on without a client\t%d\n", r.Unattended)
	fmt.Fprintf(w, "  outcome unknown\t%d, none of them durable\n", r.Unknown)
	fmt.Fprintf(w, "  refused or cut off before a handle\t%d\n", r.NoHandle)
	fmt.Fprintf(w, "steps in flight that ran again\t%d\n", r.Repeats)
	fmt.Fprintf(w, "locks entered\t%d\n", r.Locks)
	fmt.Fprintf(w, "handles tried by another caller\t%d\n", r.Trespasses)
	for _, role := range slices.Sorted(maps.Keys(r.Resume)) {
		t := r.Resume[role]
		fmt.Fprintf(w, "resumed after a kill: %s\tmedian %v, worst %v (%d kills interrupted %d calls)\n",
			role, t.Median.Round(time.Millisecond), t.Worst.Round(time.Millisecond), t.Kills, t.Calls)
	}
	fmt.Fprintf(w, "violations\t%d\n", len(r.Violations))
	w.Flush()
	for _, rule := range r.Broken() {
		broken := slices.DeleteFunc(slices.Clone(r.Violations), func(v check.Violation) bool { return v.Rule != rule })
		fmt.Fprintf(&b, "  %s: %d\n", rule, len(broken))
		for _, v := range broken[:min(examples, len(broken))] {
			fmt.Fprintf(&b, "    %s, %.400s\n", v.Call, v.Detail)
		}
	}
	return b.String()
}
