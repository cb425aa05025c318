package check

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The checker does not know what a generated program does. It holds each call
// against the program's reference: one run of it that met no fault and no replay.

// A reference is what the fault-free run of a program showed.
type reference struct {
	result string
	// sent holds its questions and progress, in order.
	sent []Event
	// steps holds all of its steps, and unasked those that ran before its first question.
	steps, unasked []string
}

func references(run *Run, ledger ledger) map[uint32]*reference {
	all := map[uint32]*reference{}
	for _, call := range run.Calls {
		result, ok := call.first(Result, "")
		if !call.Reference || !ok || len(ledger[call.ID][lastStep]) == 0 {
			continue
		}
		ref := &reference{result: strings.ReplaceAll(result.Text, call.ID+"/", "/"), steps: slices.Sorted(maps.Keys(ledger[call.ID]))}
		for _, e := range call.Events {
			if e.Kind == Question || e.Kind == Progress {
				ref.sent = append(ref.sent, e)
			}
		}
		for _, step := range ref.steps {
			if ledger[call.ID][step][0].offset < call.firstOrNever(Question, "").Ledger {
				ref.unasked = append(ref.unasked, step)
			}
		}
		all[call.Program] = ref
	}
	return all
}

// anyRun is the run in a value which says only that its step is recorded, as is all that shows of an undo.
const anyRun = "0"

// lastStep ends every generated program.
const lastStep = "end"

var (
	runSuffix    = regexp.MustCompile(`@[0-9.]+`)
	answerSuffix = regexp.MustCompile(`=\S*`)
)

// comparable takes out of a result what may differ between this call and the
// fault-free run: the call's id, which run of a step it was, and the answers that a client left without giving.
func (c Call) comparable(result string) string {
	if c.Leaves {
		result = answerSuffix.ReplaceAllString(result, "")
	}
	return strings.ReplaceAll(runSuffix.ReplaceAllString(result, ""), c.ID+"/", "/")
}

// A stepRun is what a generated step writes in its line of the ledger.
type stepRun struct {
	name         string // tells this run of the step from any other
	pid, attempt int
	at           time.Duration
	key          string
	// had holds the values that the handler had when it ran the step.
	had []string
}

func (j judge) stepRun(l line) (run stepRun) {
	fields := strings.Fields(l.details)
	if len(fields) < 2 {
		return run
	}
	var numbers [3]int64
	for i, digits := range strings.SplitN(fields[0], ".", len(numbers)) {
		numbers[i], _ = strconv.ParseInt(digits, 10, 64) // a damaged line names no process, and so has no excuse
	}
	return stepRun{fields[0], int(numbers[0]), int(numbers[1]), time.UnixMicro(numbers[2]).Sub(j.run.Began), fields[1], fields[2:]}
}

// A proof shows that a run of a step was recorded: a later step had its value, or the result did.
type proof struct {
	run    string
	ledger int64
	at     time.Duration
}

// proofs returns the earliest proof of each step. All of a step's must name the same run.
func (j judge) proofs() map[string]proof {
	proofs := map[string]proof{}
	note := func(values []string, ledger int64, at time.Duration) {
		for _, value := range values {
			name, run, isStep := strings.Cut(value, "@")
			step, ours := strings.CutPrefix(name, j.ID+"/")
			switch earlier, known := proofs[step]; {
			case !isStep:
			case !ours:
				j.violated(WrongResult, "its handler had the value %s of another call", value)
			case known && earlier.run != run:
				j.violated(RanAgain, "%s gave the handler two values, of the runs %s and %s", step, earlier.run, run)
			case !known || ledger < earlier.ledger:
				proofs[step] = proof{run, ledger, at}
			}
		}
	}
	for _, lines := range j.effects {
		for _, l := range lines {
			run := j.stepRun(l)
			note(run.had, l.offset, run.at)
		}
	}
	for _, e := range j.Events {
		if e.Kind == Result {
			note(strings.Fields(e.Text), e.Ledger, e.At)
		}
	}
	return proofs
}

func (j judge) generatedEffects() {
	proofs, keys := j.proofs(), map[string]string{}
	for _, step := range slices.Sorted(maps.Keys(j.effects)) {
		key := j.stepRun(j.effects[step][0]).key
		if !slices.Contains(j.reference.steps, step) {
			j.violated(WrongEffect, "it ran %s, which the fault-free run did not", step)
		} else if other, taken := keys[key]; taken {
			j.violated(WrongEffect, "%s has the key of %s", step, other)
		}
		keys[key] = step
		j.stepRuns(step, proofs[step])
	}
	for step, p := range proofs {
		if !slices.ContainsFunc(j.effects[step], func(l line) bool { return l.offset < p.ledger && (j.stepRun(l).name == p.run || p.run == anyRun) }) {
			j.violated(WrongEffect, "the handler had a value of %s before that had run", step)
		}
	}
	if missing := j.missingSteps(); len(missing) > 0 {
		j.violated(Unfinished, "its client left, and it never ran %s", strings.Join(missing, ", "))
	} else if j.unattended() {
		j.report.Unattended++
	}
}

// stepRuns judges the runs of one step, by the rules that judge.step gives. A
// generated step says more, so a late run is excused only by a freeze of its own process.
func (j judge) stepRuns(step string, p proof) {
	lines := j.effects[step]
	first, attempts := j.stepRun(lines[0]), map[int]bool{}
	for i, l := range lines {
		run := j.stepRun(l)
		frozenInFlight := func(f Fault) bool {
			return f.Action == Freeze && f.PID == run.pid && f.Struck+signalSlack >= j.Events[0].At && f.From <= p.at
		}
		switch {
		case attempts[run.attempt] && run.key == first.key:
			j.violated(RanAgain, "%s ran twice in attempt %d", step, run.attempt)
		case run.key != first.key:
			j.violated(RanAgain, "%s ran under two keys, %s and %s", step, first.key, run.key)
		case p.run != "" && l.offset >= p.ledger && run.name != p.run && !slices.ContainsFunc(j.run.Faults, frozenInFlight):
			j.violated(RanAgain, "%s ran at %v, after it was known at %v to be recorded", step, run.at, p.at)
		case i > 0 && len(j.faultsDuring(min(first.at, run.at), max(first.at, run.at))) == 0:
			j.violated(RanAgain, "%s ran %d times with no fault near", step, len(lines))
		case i > 0:
			j.report.Repeats++
		}
		attempts[run.attempt] = true
	}
}

// unattended reports whether a generated call began a step, and its client left without an outcome.
func (j judge) unattended() bool {
	_, failed := j.failure()
	return j.reference != nil && len(j.effects) > 0 && !j.has(Result) && !failed && !j.has(GaveUp) && !j.has(Quit)
}

// missingSteps returns what an unattended call still has to run. That is every
// step, unless a question stays open for a client that meant to come back.
func (j judge) missingSteps() []string {
	if !j.unattended() {
		return nil
	}
	owed := j.reference.unasked
	if j.Leaves {
		owed = j.reference.steps
	}
	return slices.DeleteFunc(slices.Clone(owed), func(step string) bool { return len(j.effects[step]) > 0 })
}
