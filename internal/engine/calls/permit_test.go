package calls_test

import (
	"encoding/json"
	"testing"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

func TestOnlyAFirstAttemptThatWouldNotBeRefusedGetsAPermit(t *testing.T) {
	permitted := func(r *rig) bool {
		r.handler(&wire.Step{Name: "first"})
		return r.reply(r.handler(&wire.Record{Name: "first", Value: json.RawMessage(`1`)})).PermitMS > 0
	}
	for name, before := range map[string]func(*rig){
		"in a replay":            func(r *rig) { r.handler(&wire.Gone{}) },
		"beside another wait":    func(r *rig) { r.handler(&wire.Sleep{MS: 1000}) },
		"at the limit":           func(r *rig) { r.cfg.MaxSteps = 1 },
		"after a cancel":         func(r *rig) { r.attach(clientCancel) },
		"while there is no room": func(r *rig) { r.full = mcp.Errorf(mcp.CodeUnavailable, "full") },
	} {
		r := newRig(t)
		before(r)
		if permitted(r) {
			t.Errorf("a permit was given %s", name)
		}
	}
	if !permitted(newRig(t)) {
		t.Error("no permit was given in a first attempt")
	}
}

func TestAStepThatBeganByPermitIsRecordedThoughACancelCrossedIt(t *testing.T) {
	r := newRig(t)
	r.step("first")
	r.attach(clientCancel)
	begun := r.handler(&wire.Step{Name: "second", Begun: true})
	recorded := r.handler(&wire.Record{Name: "second", Value: json.RawMessage(`2`)})
	if r.reply(begun) != nil || r.reply(recorded).Failure != nil || len(only[*events.StepFinished](r.stored)) != 2 {
		t.Errorf("the step got %+v and its record %+v, and the journal has %d steps", r.reply(begun), r.reply(recorded), len(only[*events.StepFinished](r.stored)))
	}
}
