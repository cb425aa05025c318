package calls_test

import (
	"testing"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

var clientCancel = calls.Command{Cancel: &events.Cancelled{By: events.ByClient}}

func TestNoLimitKeepsAStepThatRanFromItsUndo(t *testing.T) {
	for name, reachLimit := range map[string]func(*rig){
		"steps": func(r *rig) { r.cfg.MaxSteps = 1 },
		"store": func(r *rig) { r.full = mcp.Errorf(mcp.CodeUnavailable, "the store is full") },
	} {
		r := newRig(t)
		r.step("book")
		reachLimit(r)
		if reply := r.reply(r.handler(&wire.Undo{Name: "cancel"})); reply == nil || reply.Failure != nil {
			t.Errorf("at the limit of the %s, the undo got %+v", name, reply)
		}
	}
}

func TestUndosKeepTheirOrderWhenACancelCutsAReplayShort(t *testing.T) {
	r := newRig(t)
	r.handler(&wire.Undo{Name: "first"})
	r.handler(&wire.Undo{Name: "second"})
	r.handler(&wire.Gone{})
	r.handler(&wire.Undo{Name: "first"})
	r.attach(clientCancel)
	if reply := r.reply(r.handler(&wire.Conclude{IsError: true})); reply != nil {
		t.Fatalf("a handler that knows only of the first undo got %+v", reply)
	}
	r.handler(&wire.Undo{Name: "first"})
	r.handler(&wire.Undo{Name: "second"})
	if reply := r.reply(r.handler(&wire.Conclude{IsError: true})); reply == nil || !reply.Run {
		t.Errorf("the replay that knows of both got %+v", reply)
	}
}

// Otherwise the parent would run its undos and free its locks while the nested call is still at work.
func TestASuspendedParentThatIsCancelledWaitsForItsNestedCall(t *testing.T) {
	r := newRig(t)
	r.handler(&wire.Invoke{Tool: "child"})
	r.wait(5 * time.Second)
	r.attach(clientCancel)
	invoke := r.handler(&wire.Invoke{Tool: "child"})
	if reply := r.reply(invoke); r.starts() != 2 || reply != nil {
		t.Fatalf("after %d starts the handler got %+v, while its nested call still runs", r.starts(), reply)
	}
	ended := &events.Finished{Result: []byte(`"partial"`), Error: mcp.Errorf(mcp.CodeCancelled, "cancelled")}
	r.m.FromChild(events.StepID{Kind: "call", Name: "child"}, []events.Event{{Body: ended}}, nil)
	r.advance()
	if reply := r.reply(invoke); reply == nil || string(reply.Value) != `"partial"` {
		t.Errorf("the handler got %+v", reply)
	}
}

func TestARefusalWaitsForTheStoreIfAClaimantMightRunTheCall(t *testing.T) {
	r := newRig(t, func(r *rig, _ *events.Started) { r.queued, r.stalled = true, true })
	r.attach(calls.Command{Expose: true})
	r.m.Placed("", mcp.Errorf(mcp.CodeLimit, "no worker had room"))
	r.advance()
	r.wait(time.Minute)
	if told := only[*events.Finished](r.heard); len(told) > 0 {
		t.Fatalf("the client was told %v, although its call may be in the store without that outcome", told[0].Error)
	}
	r.stalled = false
	r.advance()
	r.wantOutcome(events.OutcomeFailed)
}

func TestAKeyedCallDoesNotRunAfterItsClientWasTurnedAway(t *testing.T) {
	for _, queued := range []bool{false, true} {
		r := newRig(t, func(r *rig, started *events.Started) {
			r.stalled, r.queued, r.upgraded, started.Fingerprint = true, queued, true, "key"
		})
		r.m.Detach(clientAddr, calls.TurnedAway)
		r.stalled = false
		r.advance()
		for _, frame := range r.frames {
			if _, started := frame.Body.(*wire.Start); started {
				t.Errorf("queued %v: the handler was started", queued)
			}
		}
		if end := r.m.State().Finished; end == nil || end.Error.Code != mcp.CodeUnavailable || r.last.Keep != time.Second {
			t.Errorf("queued %v: the call ended with %+v, and holds its key for %v", queued, end, r.last.Keep)
		}
	}

	r := newRig(t, func(_ *rig, started *events.Started) { started.Fingerprint = "key" })
	r.m.Detach(clientAddr, calls.TurnedAway)
	r.advance()
	if end := r.m.State().Finished; end != nil {
		t.Errorf("a call whose handler runs ended with %+v", end)
	}
}
