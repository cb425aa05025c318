package actors

import (
	"fmt"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/encoding/rawjson"
	"github.com/callstead/callstead/internal/engine/admit"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/engine/catalog"
	"github.com/callstead/callstead/internal/engine/core"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// smallArguments is how much of a call's arguments does not count against its tenant.
const smallArguments = 4 << 10

// A starter checks and admits first requests.
type starter struct {
	*node
	streams *streams
	joins   *joins
}

// A beginning is a call that does not exist yet, unless it has an idempotency key.
type beginning struct {
	entry   *catalog.Entry
	started *events.Started
	task    bool
	// durable says that the call is sure to need the store.
	durable bool
	// invalid is the result of a call whose arguments the node found wrong.
	invalid *wire.Return
	// pass is set for a call with no key, which is admitted before it has an actor.
	pass admit.Pass
	// admitted says that a detached call has passed the limits already, and has given its pass back.
	admitted bool
}

// Keyed implements [ownership.Beginning].
func (b *beginning) Keyed() bool { return b.started.Fingerprint != "" }

func (s *starter) Start(begin *core.Begin) (core.Stream, error) {
	b, err := s.prepare(begin)
	if err == nil && begin.Key == "" {
		if b.started.Detached {
			return s.startDetached(begin, b)
		}
		b.pass, err = s.admit(b)
	}
	if err != nil {
		return nil, err
	}
	return s.streams.open(calls.Ref{Call: b.started.Call, Node: s.Node()}, &begin.Attach, b), nil
}

func (s *starter) prepare(begin *core.Begin) (*beginning, *mcp.Error) {
	entry, b := begin.Entry, &beginning{entry: begin.Entry, started: &begin.Started}
	started, can := b.started, begin.Attach.Listener.Can
	started.Node, started.Target, started.Caller = s.Node(), entry.Target, begin.Attach.Caller
	started.Replayable, started.Private = entry.Replayable, started.Private || entry.Private || s.cfg.Private
	started.Repairable = entry.Repairable
	if entry.TimeoutMS > 0 {
		started.Deadline = calls.Earlier(started.Deadline, events.Now().Add(time.Duration(entry.TimeoutMS)*time.Millisecond))
	}

	// A nested call has its parent for a client, which always waits for it.
	if entry.Detached && started.Parent == "" {
		if err := s.detach(begin); err != nil {
			return nil, err
		}
	}

	needs := entry.Needs
	if entry.Task == wire.TaskRequired && !started.Detached && started.Parent == "" && started.Request.Transport != "direct" {
		needs |= mcp.CanPollTasks
	}
	if lacks := needs &^ can; lacks != 0 && started.Method != "completion/complete" {
		return nil, lacks.Missing()
	}
	if started.Method == "tools/call" && !entry.Validates {
		b.checkArguments()
	}
	b.task = begin.Task || (started.Detached || entry.Task != "" && !entry.TaskLater) && can.Has(mcp.CanPollTasks) && b.invalid == nil
	b.durable = s.cfg.Calls.StoreAll || entry.Durable || b.task || started.Detached || begin.Key != ""

	switch {
	case begin.Key != "":
		started.Call = keyedID(started, started.Method, entry.Target.Name, begin.Key)
		started.Fingerprint = calls.Digest(string(rawjson.Canonical(started.Args)))
	case !started.Detached:
		started.Call = randomID()
		return b, nil
	}
	begin.Attach.Fingerprint, begin.Attach.Latest = started.Fingerprint, true
	// A repeat may carry the answers to the questions that the first request got.
	for key, answer := range started.Answers {
		if begin.Attach.Command.Answers == nil {
			begin.Attach.Command.Answers = map[string]events.Result{}
		}
		begin.Attach.Command.Answers[key] = events.Result{Value: answer}
	}
	return b, nil
}

// keyedID is the id of the call that the caller of by makes with a key. The hidden
// context is part of it, since one host's credential may act for many users.
func keyedID(by *events.Started, method, name, key string) string {
	return calls.Digest(by.Caller.Tenant, by.Caller.Subject, string(by.Hidden), method, name, key)
}

// checkArguments does for a worker in another language what package call does for one in Go.
func (b *beginning) checkArguments() {
	args, err := b.entry.Arguments(b.started.Args)
	if err == nil {
		b.started.Args = args
		return
	}
	b.invalid = &wire.Return{IsError: true, Result: fmt.Appendf(nil, `{"content":[{"type":"text","text":%s}],"isError":true}`, rawjson.Quote(err.Error()))}
}

func (s *starter) admit(b *beginning) (admit.Pass, *mcp.Error) {
	if s.evicted.Load() || (s.refusing.Load() && b.started.Parent == "") {
		return admit.Pass{}, errClosed
	}
	if b.admitted {
		pass := s.cfg.Gate.Readmit(b.started.Caller.Tenant, b.started.Caller.Subject)
		_ = pass.Hold(b.heldBytes()) // they were found to fit
		return pass, nil
	}
	if err := s.roomFor(b); err != nil {
		return admit.Pass{}, err
	}
	pass, err := s.cfg.Gate.Enter(b.started.Caller.Tenant, b.started.Caller.Subject, time.Now())
	if err == nil {
		err = pass.Hold(b.heldBytes())
		if err != nil {
			pass.Leave()
		}
	}
	return pass, err
}

// heldBytes is what the call counts against its tenant. The transports count a
// request until it is answered, and a call may outlive that.
func (b *beginning) heldBytes() int64 {
	return int64(max(len(b.started.Args)+len(b.started.Request.Meta)-smallArguments, 0))
}

// roomFor returns why the store cannot take the call, or nil. A nested call is work of a call that has begun.
func (s *starter) roomFor(b *beginning) *mcp.Error {
	switch {
	case b.started.Parent != "":
		return s.cfg.Store.Room(b.started.Call)
	case b.durable:
		return s.cfg.Store.Writable()
	}
	return nil
}
