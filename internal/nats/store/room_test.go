package store

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
)

func TestWorkWaitsForRoomAndWhatEndsACallDoesNot(t *testing.T) {
	n, call := open(t, servers(t, 1)[0], "a"), newCall(t)
	n.cfg.JournalBytes = 4 << 10
	work := record(&events.StepFinished{Result: events.Result{Value: make([]byte, 5<<10)}})
	var ending atomic.Bool
	waits := func(evs []events.Event) bool {
		return !n.fits(&write{call: call, data: events.AppendRecord(nil, evs)}, &ending)
	}
	head := n.write(t, call, Head{}, &events.Started{})
	// After each write: whether new calls are refused, open ones are blocked, and work in hand waits.
	for i, want := range [][3]bool{{true, false, false}, {true, true, false}, {true, true, false}, {true, true, true}} {
		head = n.write(t, call, head, work[0].Body)
		if got := [3]bool{n.Writable() != nil, n.Room(call) != nil && n.Full() != nil, waits(work)}; got != want {
			t.Errorf("after %d writes the limits that apply are %v, want %v", i+1, got, want)
		}
	}
	if waits(record(&events.Claimed{}, &events.Cancelled{})) {
		t.Error("a claim and a cancel wait for room")
	}
	_, err := outcome(func(done func(Head, error)) {
		n.Store.Write(t.Context(), Write{Call: call, After: head.Seq, Record: calls.Record{Events: work}, Ending: &ending}, done)
		ending.Store(true) // the work of a call that is cancelled waits no longer
	})
	must(t, err)
}

func TestCallsEndAndAreErasedInAStreamThatIsAtItsOwnLimit(t *testing.T) {
	n := open(t, servers(t, 1)[0], "a")
	fill := func() {
		info, err := n.info(t.Context(), n.streams.Load().calls[0])
		must(t, err)
		info.Config.MaxBytes = int64(info.State.Bytes)
		_, err = n.js.UpdateStream(t.Context(), info.Config)
		must(t, err)
		if _, err := n.js.Publish(t.Context(), n.callSubject("other"), nil); !errors.As(err, new(*jetstream.APIError)) {
			t.Fatalf("a write to the full stream gave %v", err)
		}
	}
	n.write(t, "open", Head{}, &events.Started{Args: make([]byte, 100<<10)})
	fill()
	n.finish(t, logOf(events.Started{Call: "ended", Args: make([]byte, 100<<10)}, "1"))
	fill()
	must(t, n.FlushHistory(t.Context()))
	fill()
	must(t, n.Erase(t.Context(), "open"))
	if state, err := n.state(t.Context(), n.streams.Load().calls[0]); err != nil || state.Bytes > 1<<10 {
		t.Errorf("the stream still has %d bytes (%v)", state.Bytes, err)
	}
}
