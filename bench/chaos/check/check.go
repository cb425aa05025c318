package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Rule is a promise that the evidence can show to be broken.
type Rule string

// The rules.
const (
	Lost        Rule = "call with a handle lost"
	Hung        Rule = "call hung"
	Unfinished  Rule = "durable call without a client left half done"
	Noticed     Rule = "durable call failed in a rolling restart"
	WrongResult Rule = "wrong or second outcome"
	RanAgain    Rule = "recorded step ran again"
	WrongEffect Rule = "side effect missing, or without a cause"
	Disorder    Rule = "event out of order or repeated"
	Overlap     Rule = "lock held by too many calls"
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
	NoHandle    int `json:"no_handle"`   // refused or cut off, and not known to have gone on
	Unattended  int `json:"unattended"`  // began a step, lost its client, and went on
	Generated   int `json:"generated"`   // of all calls, those that ran a generated program
	Detached    int `json:"detached"`    // of those, the calls of a detached tool
	Repeats     int `json:"repeats"`     // second runs of steps that a fault may have caught in flight
	Locks       int `json:"locks"`       // times that a call entered a lock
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

// Evidence is what one cluster left: the transcripts, and the ledger's contents.
type Evidence struct {
	Run    Run
	Ledger []byte
}

// Check judges the clusters of a run.
func Check(clusters ...Evidence) Report {
	report := Report{Faults: map[Action]int{}, Resume: resumes(clusters)}
	for _, cluster := range clusters {
		report.add(&cluster.Run, parseLedger(cluster.Ledger))
	}
	return report
}

func (r *Report) add(run *Run, effects ledger) {
	for _, f := range run.Faults {
		r.Faults[f.Action]++
	}
	r.checkLocks(effects)
	references := references(run, effects)
	for _, call := range run.Calls {
		j := judge{Call: call, run: run, effects: effects[call.ID], report: r}
		delete(effects, call.ID)
		if call.IsGenerated() {
			j.reference = references[call.Program]
			if j.reference == nil {
				j.violated(WrongResult, "the fault-free run of its program did not finish")
			}
			if j.reference == nil || call.Reference {
				continue
			}
			r.Generated++
		}
		if call.Tool == GeneratedDetached {
			r.Detached++
		}
		r.Calls++
		j.outcome()
		j.addressing()
		j.order()
		j.sideEffects()
	}
	for _, id := range slices.Sorted(maps.Keys(effects)) {
		r.Violations = append(r.Violations, Violation{WrongEffect, id, "the ledger names a call that no client made"})
	}
}

// A judge examines one call.
type judge struct {
	Call
	run     *Run
	effects map[string][]line
	// reference is nil unless the call is a generated one.
	reference *reference
	report    *Report
}

func (j judge) violated(rule Rule, format string, args ...any) {
	detail := fmt.Sprintf("%s %s: ", j.Style, j.Tool) + fmt.Sprintf(format, args...)
	j.report.Violations = append(j.report.Violations, Violation{rule, j.ID, detail})
}

const (
	codeUnavailable    = -31001
	codeLimit          = -31002
	codeOutcomeUnknown = -31004
	codeCancelled      = -31005
	codeInvalidParams  = -32602
)

// refusedUnbegun reports whether a call was turned away before it did anything: for want of room or of
// a worker, or because its node was cut off before its client had a handle. One that has begun must wait instead.
func (j judge) refusedUnbegun(failure Event) bool {
	passing := failure.Code == codeUnavailable || failure.Code == codeLimit ||
		(failure.Code == codeInvalidParams && strings.Contains(failure.Text, "unknown tool")) ||
		(failure.Code == codeCancelled && !j.has(Handle) && strings.Contains(failure.Text, "no handle"))
	return passing && len(j.effects) == 0 && !j.run.Graceful && len(j.faultsDuring(j.Events[0].At, failure.At)) > 0
}

// failure returns the error that ended the call. A node whose grace time runs out before the client
// has a handle says so, but that ends only the request: the call is judged like any other that was cut off.
func (j judge) failure() (Event, bool) {
	e, failed := j.first(Error, "")
	cutOff := e.Code == codeOutcomeUnknown && !j.has(Handle) && strings.Contains(e.Text, "shut down before the call finished")
	return e, failed && !cutOff
}

func (j judge) wantedResult() string {
	switch {
	case j.IsGenerated():
		return j.comparable(j.reference.result)
	case j.Tool == Notify:
		return "notified " + j.ID
	case !j.Confirm:
		return "not ordered"
	}
	return fmt.Sprintf("ordered %d of %s", j.Quantity, j.ID)
}

func (j judge) outcome() {
	for _, e := range j.Events {
		if e.Kind == Result && j.comparable(e.Text) != j.wantedResult() {
			j.violated(WrongResult, "got %q, want %q", j.comparable(e.Text), j.wantedResult())
		}
	}
	failure, failed := j.failure()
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
	case failed && j.refusedUnbegun(failure):
		j.report.NoHandle++
	case failed:
		j.violated(Lost, "error %d at %v: %s", failure.Code, failure.At, failure.Text)
	case j.has(Quit): // the client did not wait for an outcome
	case j.has(Handle) && !j.Leaves:
		j.violated(Lost, "the transcript ends without an outcome")
	case j.run.Graceful && j.Tool != Notify && len(j.effects) > 0 && !j.has(Handle):
		j.violated(Noticed, "it began to run, and its client was cut off without a handle")
	case !j.unattended():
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

// script returns the questions and progress of the call, in the one order that its tool allows.
func (j judge) script() []Event {
	if j.IsGenerated() {
		return j.reference.sent
	} else if j.Tool == Notify {
		return nil
	}
	script := []Event{{Kind: Question, Text: Quantity}, {Kind: Question, Text: Confirm}}
	for i := range j.N {
		script = append(script, Event{Kind: Progress, Progress: i + 1})
	}
	return script
}

// position places an event in a script, from 1, with an outcome after all of it. It is 0 for any other event.
func position(script []Event, e Event) int {
	if e.Kind == Result || e.Kind == Error {
		return len(script) + 1
	}
	return 1 + slices.IndexFunc(script, func(s Event) bool { return s.Kind == e.Kind && s.Text == e.Text && s.Progress == e.Progress })
}

// order demands that events only move forward. A legacy stream has a position
// that it resumes from, so this holds over the whole call. A repeated modern
// request has none: it may get the open question or recent progress again, but
// never a question that the call has left behind.
func (j judge) order() {
	var previous Event
	script, last, furthest := j.script(), 0, 0
	ids, answered := map[string]bool{}, map[string]bool{}
	for _, e := range j.Events {
		if e.Kind == Answer {
			answered[e.Text] = true
		}
		at := position(script, e)
		if at == 0 && e.Kind != Question && e.Kind != Progress {
			continue
		}
		unanswered := func(s Event) bool { return s.Kind == Question && !answered[s.Text] }
		sameStream := j.Style == Legacy || e.Request == previous.Request
		switch {
		case e.EventID != "" && ids[e.EventID]:
			j.violated(Disorder, "event id %s came twice", e.EventID)
		case at == 0:
			j.violated(Disorder, "its tool never sends %s", describe(e))
		case sameStream && at <= last, e.Kind == Question && at < furthest:
			j.violated(Disorder, "%s came after %s", describe(e), describe(previous))
		case e.Kind != Error && !j.Leaves && slices.ContainsFunc(script[:at-1], unanswered):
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
