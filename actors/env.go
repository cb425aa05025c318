package actors

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/anthdm/hollywood/actor"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/engine/ownership"
	"github.com/callstead/callstead/internal/nats/store"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// This file makes a call actor the calls.Env of its machine.

var _ calls.Env = (*callActor)(nil)

func (a *callActor) Writable() *mcp.Error { return a.sys.cfg.Store.Writable() }
func (a *callActor) Room() *mcp.Error     { return a.sys.cfg.Store.Room(a.id) }
func (a *callActor) MayAsk() *mcp.Error   { return a.pass.MayWait() }

func (a *callActor) Upgraded() bool { return a.sys.Upgraded() }

func (a *callActor) RequireFormat(feature string) *mcp.Error {
	return a.sys.RequireNewestFormat(feature)
}

// manyCalls is where a node counts as crowded. A waiting handler takes ten times the memory of a suspended call.
const manyCalls = 4096

func (a *callActor) Crowded() bool {
	d := a.sys.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.calls) > manyCalls
}

func (a *callActor) Append(record calls.Record) {
	s := a.sys
	after, index := a.owner.NextWrite()
	a.count(&index)
	began, write := time.Now(), store.Write{Call: a.id, After: after, Record: record, Index: store.Index(index), Ending: &a.ending}
	s.cfg.Store.Write(s.ctx, write, func(head store.Head, err error) {
		s.cfg.Observer.Appended(time.Since(began))
		a.appended(head, err)
	})
}

func (a *callActor) Archive(log []events.Event) { a.sys.cfg.Store.Archive(log) }

func (a *callActor) Place(attempt int, waited time.Duration) string {
	return a.ticket.Place(attempt, waited, a.machine.State().Runs > 0)
}

func (a *callActor) ToHandler(host string, frame wire.Frame) { a.ticket.Send(host, frame) }

func (a *callActor) CanHandOver(withHandler bool) bool {
	return a.sys.Successor(a.id) != "" && (!withHandler || a.ticket.RunsElsewhere())
}

func (a *callActor) Deliver(to calls.Addr, delivery *calls.Delivery) {
	pid := actor.NewPID(to.Node, to.ID)
	a.sys.engine.SendWithSender(pid, delivery, a.pid)
	// A stream on this node has no lease, and its detach may have overtaken an attach that took a detour.
	if delivery.Try != 0 && to.Node == a.sys.Node() && a.sys.engine.Registry.GetPID(streamKind, strings.TrimPrefix(to.ID, streamKind+"/")) == nil {
		a.Send(a.pid, &ownership.Detach{}, pid)
	}
}

func (a *callActor) Unseal(sealed string) (string, error) {
	url, err := a.sys.UnsealNow(calls.BrowserBinding(a.id), sealed)
	return string(url), err
}

func (a *callActor) Describe(tool string) (definition json.RawMessage, away bool) {
	if entry := a.sys.Catalog().Find(a.machine.State().Started.Caller, events.Tool, tool); entry != nil {
		return entry.Definition, false
	}
	return nil, a.sys.ToolAway(tool)
}

func (a *callActor) Session(request wire.Frame) {
	started := a.machine.State().Started
	go func() {
		a.tell(sessionReply{request, a.sys.useSession(started, request.Body.(*wire.Session))})
	}()
}
