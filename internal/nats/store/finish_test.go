package store

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
)

// logOf returns the events of a finished call with a step for each value.
func logOf(start events.Started, values ...string) []events.Event {
	log := record(&start)
	for i, value := range values {
		log = append(log, record(&events.StepFinished{Step: events.StepID{Name: "step", N: i}, Result: events.Result{Value: []byte(value)}})...)
	}
	log = append(log, record(&events.Finished{Outcome: events.OutcomeCompleted, Result: []byte(values[0])})...)
	for i := range log {
		log[i].Seq, log[i].At = uint64(i+1), events.Now()
	}
	return log
}

// finish stores a call as its owner does: two events first, and the rest with the last record.
func (n *node) finish(t *testing.T, log []events.Event) (summary []events.Event) {
	t.Helper()
	start := *started(log)
	start.Args = nil
	summary = []events.Event{{Seq: 1, At: log[0].At, Body: &start}, log[len(log)-1]}
	index := Index{Node: n.cfg.Node, Tenant: start.Caller.Tenant}
	head, err := n.Append(t.Context(), start.Call, 0, log[:2], index, 0)
	must(t, err)
	_, err = n.await(t.Context(), Write{Call: start.Call, After: head.Seq, Index: index, Record: calls.Record{Log: log, Stored: 2, Events: summary, Keep: time.Hour}})
	must(t, err)
	return summary
}

func (n *node) wantEvents(t *testing.T, call string, want []events.Event) {
	t.Helper()
	got, err := n.Events(t.Context(), call)
	must(t, err)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the store has %d events of call %s, which are not the %d wanted", len(got), call, len(want))
	}
}

func (n *node) sweep(t *testing.T) {
	_, err := n.heads(t.Context())
	must(t, err)
}

func TestCallsOfANodeThatDiesAfterItsReplyReachHistoryWholeAndOnce(t *testing.T) {
	url := servers(t, 1)[0]
	dying, other := open(t, url, "dying"), open(t, url, "other")
	many := slices.Repeat([]string{"1"}, 9000)
	logs := [][]events.Event{
		logOf(events.Started{Call: calls.Digest("small"), Args: []byte(`"args"`)}, "1", "2", "3"),
		logOf(events.Started{Call: calls.Digest("large values")}, strings.Repeat("1", 1<<20), strings.Repeat("2", 300<<10)),
		logOf(events.Started{Call: calls.Digest("many steps")}, many...),
		logOf(events.Started{Call: calls.Digest("private"), Private: true, Args: []byte(`"secret"`)}, `"secret"`, `"secret"`),
	}
	var summaries [][]events.Event
	for _, log := range logs {
		summaries = append(summaries, dying.finish(t, log))
	}
	check := func() {
		t.Helper()
		for i, log := range logs {
			other.wantEvents(t, started(log).Call, public(log))
			if got, _ := other.read(t, started(log).Call); !reflect.DeepEqual(got, summaries[i]) {
				t.Errorf("call %d is answered from %d events, which are not its summary", i, len(got))
			}
		}
	}
	check()

	other.cfg.OtherNodes = func() []string { return []string{"dying"} }
	other.sweep(t)
	if listed := other.listed(t); len(listed) > 0 {
		t.Errorf("a live node's calls were taken from it: %q", listed)
	}
	other.cfg.OtherNodes = nil
	for range 2 {
		other.sweep(t)
		if listed := other.listed(t); len(listed) != len(logs) {
			t.Errorf("history lists %q", listed)
		}
	}
	check()
	for _, log := range logs {
		head, err := other.Head(t.Context(), started(log).Call)
		must(t, err)
		r, err := other.load(t.Context(), started(log).Call, head)
		if err != nil || head.Unarchived || len(r.log) > 0 {
			t.Errorf("the journal ends at %+v, and has %d events beside its summary (%v)", head, len(r.log), err)
		}
	}
	if other.historyHolds(t, "secret") {
		t.Error("history holds a payload of a private call")
	}

	must(t, other.EraseHistory(t.Context(), func(s *events.Started) bool { return s.Call == calls.Digest("large values") }))
	if other.historyHolds(t, "22222222") {
		t.Error("history holds a piece of an erased call")
	}
	other.wantEvents(t, calls.Digest("many steps"), logs[2])
}

func (n *node) historyHolds(t *testing.T, text string) (found bool) {
	must(t, n.packs(t.Context(), 0, func(pack []byte, _ uint64, _ string) bool {
		found = bytes.Contains(pack, []byte(text))
		return !found
	}))
	return found
}

func TestRemovingAJournalThatIsDueArchivesItFirst(t *testing.T) {
	url := servers(t, 1)[0]
	other, log := open(t, url, "other"), logOf(events.Started{Call: newCall(t)}, "1", "2")
	open(t, url, "dying").finish(t, log)
	_, head := other.read(t, newCall(t))
	must(t, other.Remove(t.Context(), newCall(t), head))
	if _, err := other.Head(t.Context(), newCall(t)); !errors.Is(err, ErrNotFound) {
		t.Errorf("reading the journal gave %v", err)
	}
	other.wantEvents(t, newCall(t), log)
}

func TestNodeThatMissedAnErasureKeepsItsCallsOutOfHistory(t *testing.T) {
	url := servers(t, 1)[0]
	away, eraser := open(t, url, "away"), open(t, url, "eraser")
	of := func(i int, tenant, value string) []events.Event {
		return logOf(events.Started{Call: calls.Digest(strconv.Itoa(i)), Caller: events.Caller{Tenant: tenant, Subject: "ann"}}, value, value)
	}
	away.Archive(of(1, "acme", `"secret"`))
	away.finish(t, of(2, "acme", `"secret`+strings.Repeat(" ", maxRecord)+`"`))
	away.Archive(of(3, "other", `"secret"`))
	away.Archive(of(4, "other", "1"))
	must(t, eraser.MarkErased(t.Context(), nil, "acme", ""))
	must(t, eraser.MarkErased(t.Context(), []string{calls.Digest("3")}, "", ""))
	away.Archive(of(5, "acme", "1"))

	if got, want := away.listed(t), []string{calls.Digest("5"), calls.Digest("4")}; !slices.Equal(got, want) || eraser.historyHolds(t, "secret") {
		t.Errorf("history lists %q, want %q and nothing of the others", got, want)
	}
	// A node of an earlier version knows nothing of marks, so readers honour them too.
	_, err := away.js.Publish(t.Context(), away.subject("history"), events.AppendRecord(nil, record(&events.Started{Caller: events.Caller{Tenant: "acme"}})))
	must(t, err)
	if got := eraser.listed(t); len(got) != 2 {
		t.Errorf("history lists %q", got)
	}
}

func TestOnlyTheWriterOfABriefOutcomeCutsItsLifeShort(t *testing.T) {
	url := servers(t, 1)[0]
	writer := open(t, url, "writer")
	for archiver, want := range map[*node]time.Duration{writer: time.Second, open(t, url, "other"): time.Hour} {
		id := calls.Digest(archiver.cfg.Node)
		log := logOf(events.Started{Call: id}, "1")
		_, err := writer.await(t.Context(), Write{Call: id, Index: Index{Node: "writer"}, Record: calls.Record{Log: log, Events: log, Keep: time.Hour, Brief: true}})
		must(t, err)
		archiver.sweep(t)
		must(t, archiver.FlushHistory(t.Context()))
		last, err := archiver.get(t.Context(), archiver.streams.Load().ofCall(id), archiver.callSubject(id), 0)
		must(t, err)
		if got, _ := time.ParseDuration(last.Header.Get(jetstream.MsgTTLHeader) + "s"); got > want || got <= want/2 {
			t.Errorf("node %s keeps the outcome for %v, want %v", archiver.cfg.Node, got, want)
		}
	}
}
