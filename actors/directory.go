package actors

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/anthdm/hollywood/actor"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/admit"
	"github.com/callstead/callstead/internal/calls"
	"github.com/callstead/callstead/internal/codec"
	"github.com/callstead/callstead/internal/store"
)

const callKind = "call"

// The directory knows this node's calls: those with an actor, and those that
// have left memory and need one again at a known time.
type directory struct {
	mu     sync.Mutex
	calls  map[string]*callActor
	alarms map[string]*alarm
	// requests lists the calls of each legacy session, for its cancels, with their JSON-RPC ids' hashes.
	requests map[string][]request
}

type request struct{ call, id string }

// An alarm is all that a suspended call keeps in memory. If its node dies, a sweep sets it elsewhere.
type alarm struct {
	timer   *time.Timer
	pass    admit.Pass
	session string
}

func (d *directory) init() {
	d.calls, d.alarms, d.requests = map[string]*callActor{}, map[string]*alarm{}, map[string][]request{}
}

func (d *directory) actors() []*callActor {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.calls))
}

func (d *directory) hasActor(call string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.calls[call] != nil
}

// toCall gives a message to this node's actor for a call. A message that asks
// something of the call makes an actor if there is none, which finds the owner or becomes it.
func (s *system) toCall(call string, message any, sender *actor.PID) {
	d := &s.directory
	d.mu.Lock()
	a := d.calls[call]
	switch message.(type) {
	case *attach, *wake:
		if a == nil && s.ctx.Err() == nil && calls.ValidID(call) {
			a = &callActor{id: call}
			a.spawn(s, callKind+"/"+call, a)
			d.calls[call] = a
		}
	case *claimed:
		d.dropAlarm(call)
	}
	d.mu.Unlock()
	if a != nil {
		a.Send(a.pid, message, sender)
		return
	}
	switch message := message.(type) {
	case *attach:
		refusal := calls.ErrNotFound
		if s.ctx.Err() != nil {
			refusal = errClosed
		}
		s.engine.Send(sender, &calls.Delivery{Try: message.Attach.Try, Error: refusal})
	case *renew:
		s.engine.Send(sender, &calls.Delivery{Moved: true})
	}
}

// own notes that an actor has become the owner of its call.
func (d *directory) own(call string, r *events.Request, inherited bool) {
	if r.Session == "" && !inherited {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dropAlarm(call)
	d.index(r.Session, request{call, requestHash(r.ID)})
}

func (d *directory) remove(a *callActor, session string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.calls, a.id)
	d.unindex(session, a.id)
}

func (d *directory) index(session string, r request) {
	if session != "" {
		d.requests[session] = append(d.requests[session], r)
	}
}

func (d *directory) unindex(session, call string) {
	list := d.requests[session]
	if i := slices.IndexFunc(list, func(r request) bool { return r.call == call }); i < 0 {
		return
	} else if len(list) == 1 {
		delete(d.requests, session)
	} else {
		d.requests[session] = slices.Delete(list, i, i+1)
	}
}

// requestHash keeps a short id as it is: most are, and most calls are never cancelled.
func requestHash(id json.RawMessage) string {
	if len(id) <= 20 {
		return string(id)
	}
	return calls.Digest(string(id))
}

// setAlarm wakes a call at index.Due. Until then an open one counts as waiting, on the given pass or a new one.
func (s *system) setAlarm(call string, index store.Index, pass admit.Pass) {
	if index.Finished {
		pass.Leave()
	} else if pass == (admit.Pass{}) {
		pass = s.cfg.Gate.Readmit(index.Tenant)
	}
	pass.SetWaiting(true)
	_ = pass.Hold(0) // only growth is refused
	d := &s.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dropAlarm(call)
	if s.ctx.Err() != nil {
		pass.Leave()
		return
	}
	al := &alarm{pass: pass, session: index.Session}
	al.timer = time.AfterFunc(index.Due.Sub(events.Now()), func() {
		d.dropAlarms(map[string]*alarm{call: al})
		s.toCall(call, &wake{}, nil)
	})
	d.alarms[call] = al
	d.index(index.Session, request{call, index.Request})
}

func (d *directory) dropAlarm(call string) {
	if al := d.alarms[call]; al != nil {
		delete(d.alarms, call)
		al.timer.Stop()
		al.pass.Leave()
		d.unindex(al.session, call)
	}
}

func (d *directory) alarmsNow() map[string]*alarm {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.alarms)
}

// dropAlarms drops the given alarms, unless they have been set anew since.
func (d *directory) dropAlarms(alarms map[string]*alarm) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for call, al := range alarms {
		if d.alarms[call] == al {
			d.dropAlarm(call)
		}
	}
}

type cancelNotice struct {
	Session string `msgpack:"session"`
	// Request is empty for all calls of the session.
	Request string `msgpack:"request"`
	Reason  string `msgpack:"reason"`
}

// A legacy cancel names no call, so every node looks for it.
func (s *system) CancelRequest(session string, id json.RawMessage, reason string) {
	s.Broadcast(topicCancel, codec.Marshal(cancelNotice{session, requestHash(id), reason}))
}

func (s *system) hearCancel(payload []byte) {
	var n cancelNotice
	if codec.Unmarshal(payload, &n) != nil {
		return
	}
	s.directory.mu.Lock()
	requests := slices.Clone(s.directory.requests[n.Session])
	s.directory.mu.Unlock()
	for _, r := range requests {
		if n.Request == "" || n.Request == r.id {
			cancel := calls.Command{Cancel: &events.Cancelled{By: events.ByClient, Reason: n.Reason}}
			s.Attach(calls.Ref{Call: r.call}, calls.Attach{Role: calls.Once, AnyCaller: true, Command: cancel}).Close(calls.MayReturn)
		}
	}
}
