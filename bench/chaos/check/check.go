package check

import (
	"fmt"
	"maps"
	"slices"
)

// A Rule is a promise that the evidence can show to be broken.
type Rule string

// The rules.
const (
	Lost        Rule = "call with a handle lost"
	Hung        Rule = "call hung"
	Noticed     Rule = "durable call failed in a rolling restart"
	WrongResult Rule = "wrong or second outcome"
	RanAgain    Rule = "recorded step ran again"
	WrongEffect Rule = "side effect missing, or without a cause"
	Disorder    Rule = "event out of order or repeated"
	Misdirected Rule = "event sent to another caller"
)

// A Violation is one breach of a rule.
type Violation struct {
	Rule   Rule   `json:"rule"`
	Call   string `json:"call"`
	Detail string `json:"detail"`
}

// A Report is the verdict on a run, with the counts that show what it covered.
type Report struct {
	Calls       int `json:"calls"`
	Finished    int `json:"finished"`    // with a result
	Interrupted int `json:"interrupted"` // of those, after a broken request
	Unknown     int `json:"unknown"`     // not durable, and ended as outcome unknown
	NoHandle    int `json:"no_handle"`   // broken off before the client could come back
	Repeats     int `json:"repeats"`     // second runs of steps that a fault may have caught in flight
	Trespasses  int `json:"trespasses"`  // tries at another caller's handle

	Faults     map[Action]int    `json:"faults"`
	Resume     map[string]Resume `json:"resume"` // after a kill, by the role of the dead
	Violations []Violation       `json:"violations"`
}

// Broken returns the rules that the run broke.
func (r Report) Broken() []Rule {
	broken := map[Rule]bool{}
	for _, v := range r.Violations {
		broken[v.Rule] = true
	}
	return slices.Sorted(maps.Keys(broken))
}

// Check judges a run by its transcripts and the ledger's contents.
func Check(run Run, ledger []byte) Report {
	report := Report{Calls: len(run.Calls), Faults: map[Action]int{}, Resume: resumes(run)}
	for _, f := range run.Faults {
		report.Faults[f.Action]++
	}
	effects := parseLedger(ledger)
	for _, call := range run.Calls {
		j := judge{Call: call, run: &run, effects: effects[call.ID], report: &report}
		delete(effects, call.ID)
		j.outcome()
		j.addressing()
		j.order()
		j.sideEffects()
	}
	for _, id := range slices.Sorted(maps.Keys(effects)) {
		report.Violations = append(report.Violations, Violation{WrongEffect, id, "the ledger names a call that no client made"})
	}
	return report
}

// A judge examines one call.
type judge struct {
	Call
	run     *Run
	effects map[string][]int64
	report  *Report
}

func (j judge) violated(rule Rule, format string, args ...any) {
	detail := fmt.Sprintf("%s %s: ", j.Style, j.Tool) + fmt.Sprintf(format, args...)
	j.report.Violations = append(j.report.Violations, Violation{rule, j.ID, detail})
}

const codeOutcomeUnknown = -31004

func (j judge) wantedResult() string {
	switch {
	case j.Tool == Notify:
		return "notified " + j.ID
	case !j.Confirm:
		return "not ordered"
	}
	return fmt.Sprintf("ordered %d of %s", j.Quantity, j.ID)
}

func (j judge) outcome() {
	for _, e := range j.Events {
		if e.Kind == Result && e.Text != j.wantedResult() {
			j.violated(WrongResult, "got %q, want %q", e.Text, j.wantedResult())
		}
	}
	failure, failed := j.first(Error, "")
	switch {
	case j.has(GaveUp):
		j.violated(Hung, "the client gave up at %v", j.Events[len(j.Events)-1].At)
	case failed && j.has(Result):
		j.violated(WrongResult, "both a result and error %d: %s", failure.Code, failure.Text)
	case j.has(Result):
		j.report.Finished++
		if j.has(Break) {
			j.report.Interrupted++
		}
	case failed && j.Tool == Notify && failure.Code == codeOutcomeUnknown && len(j.faultsDuring(j.Events[0].At, failure.At)) > 0:
		j.report.Unknown++
	case failed:
		j.violated(Lost, "error %d at %v: %s", failure.Code, failure.At, failure.Text)
	case j.has(Quit): // the client did not wait for an outcome
	case j.has(Handle):
		j.violated(Lost, "the transcript ends without an outcome")
	case j.run.Graceful && j.Tool == Order && len(j.effects) > 0:
		j.violated(Noticed, "it began to run, and its client was cut off without a handle")
	default:
		j.report.NoHandle++
	}
}

func (j judge) addressing() {
	for _, e := range j.Events {
		if e.For != "" && e.For != j.ID {
			j.violated(Misdirected, "got a %s meant for %s", e.Kind, e.For)
		}
		if e.Kind == Trespass {
			j.report.Trespasses++
			if e.Text != "" {
				j.violated(Misdirected, "another caller used the handle, and got %s", e.Text)
			}
		}
	}
}

// position places what a server sent in the one order that the tools allow.
func (j judge) position(e Event) (int, bool) {
	switch {
	case e.Kind == Question && e.Text == Quantity:
		return 1, true
	case e.Kind == Question:
		return 2, true
	case e.Kind == Progress:
		return 2 + e.Progress, true
	case e.Kind == Result || e.Kind == Error:
		return 3 + j.N, true
	}
	return 0, false
}

// order demands that events only move forward. A legacy stream has a position
// that it resumes from, so this holds over the whole call. A repeated modern
// request has none: it may get the open question or recent progress again, but
// never a question that the call has left behind.
func (j judge) order() {
	var previous Event
	last, furthest := 0, 0
	ids, answered := map[string]bool{}, map[string]bool{}
	for _, e := range j.Events {
		if e.Kind == Answer {
			answered[e.Text] = true
		}
		at, fromServer := j.position(e)
		if !fromServer {
			continue
		}
		sameStream := j.Style == Legacy || e.Request == previous.Request
		switch {
		case e.EventID != "" && ids[e.EventID]:
			j.violated(Disorder, "event id %s came twice", e.EventID)
		case e.Kind == Progress && (e.Progress < 1 || e.Progress > j.N):
			j.violated(Disorder, "progress %d of %d", e.Progress, j.N)
		case sameStream && at <= last, e.Kind == Question && at < furthest:
			j.violated(Disorder, "%s came after %s", describe(e), describe(previous))
		case j.Tool == Order && e.Kind != Error && (at > 1 && !answered[Quantity] || at > 2 && !answered[Confirm]):
			j.violated(Disorder, "%s came before the answer that it needs", describe(e))
		}
		ids[e.EventID] = true
		previous, last, furthest = e, at, max(furthest, at)
	}
}

func describe(e Event) string {
	if e.Kind == Progress {
		return fmt.Sprintf("progress %d (request %d)", e.Progress, e.Request)
	}
	return fmt.Sprintf("%s %q (request %d)", e.Kind, e.Text, e.Request)
}
