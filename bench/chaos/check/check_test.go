package check

import (
	"go/build"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// story turns words, a tenth of a second apart, into the evidence of one call.
//
//	+step: a ledger line    ?field, !field: a question, its answer    3: progress
//	=: the right result     /: the request breaks    .: a second passes
//	kill, freeze, drain: a fault of one second
//	halted: the node says that it has shut down
func story(style Style, tool, words string) Evidence {
	call := Call{ID: "c1", Tool: tool, Style: style, N: 2, Delay: 100 * time.Millisecond, Quantity: 4, Confirm: true}
	var (
		run     Run
		ledger  []byte
		now     time.Duration
		request int
	)
	note := func(e Event) {
		e.At, e.Ledger, e.Request = now, int64(len(ledger)), request
		call.Events = append(call.Events, e)
	}
	note(Event{Kind: Start})
	for word := range strings.FieldsSeq(words) {
		now += 100 * time.Millisecond
		number, err := strconv.Atoi(word)
		switch action := Action(word); {
		case word[0] == '+':
			ledger = append(ledger, "c1 "+word[1:]+"\n"...)
		case word[0] == '?':
			note(Event{Kind: Question, Text: word[1:]})
		case word[0] == '!':
			note(Event{Kind: Answer, Text: word[1:]})
			request++
		case word == "=":
			note(Event{Kind: Result, For: "c1", Text: map[string]string{Order: "ordered 4 of c1", Notify: "notified c1"}[tool]})
		case word == "halted":
			note(Event{Kind: Error, Code: codeOutcomeUnknown, Text: "the node shut down before the call finished"})
		case word == "/":
			note(Event{Kind: Break})
			request++
		case word == ".":
			now += 900 * time.Millisecond
		case err == nil && number < 0:
			note(Event{Kind: Error, Code: number})
		case err == nil:
			note(Event{Kind: Progress, Progress: number, For: "c1"})
		case action == Kill || action == Freeze || action == Drain:
			run.Graceful = action == Drain
			run.Faults = append(run.Faults, Fault{Action: action, Role: "node", From: now, Struck: now, Until: now + time.Second})
		default:
			note(Event{Kind: Kind(strings.ReplaceAll(word, "-", " "))})
		}
	}
	run.Calls = []Call{call}
	return Evidence{run, ledger}
}

const asked = "handle +reserve ?quantity !quantity ?confirm !confirm "

func TestStories(t *testing.T) {
	for _, c := range []struct {
		name  string
		style Style
		tool  string
		words string
		want  Rule
	}{
		{"an undisturbed order", Legacy, Order, asked + "1 2 +charge =", ""},
		{"a step caught in flight may run twice", State, Order, asked + "1 2 +charge kill / 2 +charge =", ""},
		{"a step runs twice for no reason", State, Order, asked + "1 2 +charge +charge =", RanAgain},
		{"reserve runs after the question", State, Order, "+reserve ?quantity kill +reserve !quantity ?confirm !confirm +charge =", RanAgain},
		{"charge runs after the result", State, Order, asked + "1 2 kill +charge = +charge", RanAgain},
		{"a step frozen in flight ends late", Keyed, Order, asked + "1 2 freeze / +charge = +charge", ""},
		{"one freeze excuses one line", Keyed, Order, asked + "1 2 freeze / +charge = +charge +charge", RanAgain},
		{"a thawed process starts a recorded step", Keyed, Order, asked + "freeze / 1 2 +charge = +charge", RanAgain},
		{"a freeze after the result excuses nothing", Keyed, Order, asked + "1 2 +charge = freeze +charge", RanAgain},
		{"the result comes before the charge", State, Order, asked + "1 2 = +charge", WrongEffect},
		{"the charge comes before the confirmation", State, Order, "+reserve ?quantity !quantity ?confirm +charge !confirm =", WrongEffect},
		{"a charge that nobody confirmed", State, Order, "+reserve +charge kill /", WrongEffect},

		{"a legacy stream repeats progress", Legacy, Order, asked + "1 / 1 2 +charge =", Disorder},
		{"a legacy stream repeats a question", Legacy, Order, "+reserve ?quantity / ?quantity !quantity ?confirm !confirm +charge =", Disorder},
		{"a repeated modern request starts from older progress", State, Order, asked + "1 2 / 1 2 +charge = / =", ""},
		{"progress falls within a request", State, Order, asked + "2 1 +charge =", Disorder},
		{"progress follows the result", State, Order, asked + "1 +charge = 2", Disorder},
		{"a call goes back to a question", Task, Order, asked + "/ ?quantity / +charge =", Disorder},
		{"a question comes before its turn", Task, Order, "+reserve ?confirm !quantity !confirm +charge =", Disorder},

		{"a call breaks off before it has a handle", State, Order, "+reserve kill /", ""},
		{"but not in a rolling restart", State, Order, "+reserve drain /", Noticed},
		{"a node runs out of grace before the call has a handle", State, Order, "+reserve kill halted", ""},
		{"nor may that be in a rolling restart", State, Order, "+reserve drain halted", Noticed},
		{"nor with a handle", Keyed, Order, "handle +reserve kill halted", Lost},
		{"a draining node turns a call away", State, Order, "drain /", ""},
		{"a call with a handle has no outcome", State, Order, asked + "/", Lost},
		{"unless the run was interrupted", State, Order, asked + "/ quit", ""},
		{"a durable call ends as unknown", State, Order, asked + "kill -31004", Lost},
		{"a call that has not begun finds no room", Keyed, Order, "handle kill -31002", ""},
		{"a call that has begun finds no room", Keyed, Order, "handle +reserve kill -31002", Lost},
		{"a call never goes on", State, Order, asked + "gave-up", Hung},
		{"a call has two outcomes", State, Order, asked + "+charge = / -31005", WrongResult},

		{"a plain call dies with its process", Keyed, Notify, "handle +notify kill / -31004", ""},
		{"a plain call is unknown for no reason", Keyed, Notify, "handle +notify -31004", Lost},
		{"a plain call is run again", Keyed, Notify, "handle +notify kill / +notify =", RanAgain},
		{"a plain call never ran", Keyed, Notify, "handle =", WrongEffect},
	} {
		t.Run(c.name, func(t *testing.T) { wantBroken(t, Check(story(c.style, c.tool, c.words)), c.want) })
	}
}

func wantBroken(t *testing.T, report Report, want Rule) {
	t.Helper()
	if got := report.Broken(); want == "" && len(got) > 0 || want != "" && !slices.Equal(got, []Rule{want}) {
		t.Errorf("want %q, got %+v", want, report.Violations)
	}
}

func TestWhatBelongsToAnotherCallIsNoticed(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(progress, result *Event)
		want  Rule
	}{
		"its token":    {func(p, _ *Event) { p.For = "c2" }, Misdirected},
		"its result":   {func(_, r *Event) { r.Text = "ordered 4 of c2" }, WrongResult},
		"its event id": {func(p, r *Event) { p.EventID, r.EventID = "e", "e" }, Disorder},
		"its handle":   {func(p, _ *Event) { p.Kind, p.Text = Trespass, "a result" }, Misdirected},
	} {
		evidence := story(Legacy, Order, asked+"1 +charge =")
		events := evidence.Run.Calls[0].Events
		c.spoil(&events[len(events)-2], &events[len(events)-1])
		t.Run(name, func(t *testing.T) { wantBroken(t, Check(evidence), c.want) })
	}
	wantBroken(t, Check(Evidence{Ledger: []byte("c2 charge\n")}), WrongEffect)
}

func TestResumeTimeRunsFromTheKillToTheEndOfTheInterruption(t *testing.T) {
	for words, want := range map[string]time.Duration{
		"kill 1 2 +charge =":         0,
		"kill / 1 2 +charge =":       200 * time.Millisecond,
		"kill 1 . . 2 +charge =":     2200 * time.Millisecond,
		". . kill 1 2 +charge =":     0,
		"1 2 +charge = kill . / . =": 0,
	} {
		if got := Check(story(State, Order, asked+words)).Resume["node"]; got.Kills != 1 || got.Median != want || got.Worst != want {
			t.Errorf("%s: got %+v, want %v", words, got, want)
		}
	}
}

func TestCheckerImportsOnlyTheStandardLibrary(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		if strings.Contains(path, ".") {
			t.Errorf("it imports %s", path)
		}
	}
}
