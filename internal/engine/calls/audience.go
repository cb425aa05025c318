package calls

import (
	"bytes"
	"slices"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// restoredLevel is the log level of a call that was taken over, until a client attaches.
const restoredLevel = mcp.LevelInfo

// audience is who listens to the call.
type audience struct {
	streams []*stream
	// fresh holds the events that the streams have yet to be sent.
	fresh []events.Event

	listener    wire.Listener
	credentials map[string][]string

	// exposedAt is the event that made the call reachable, and told says that it is stored.
	exposedAt uint64
	told      bool
	// aloneSince is when the call was last wanted, or 0 while it is.
	aloneSince events.Time
}

type stream struct {
	addr     Addr
	role     Role
	level    mcp.Level
	streamID string
	// wantsExposed says that the stream waits to hear that the call is stored.
	wantsExposed, resumable bool
	// live is set once the stream has been sent its backlog.
	live    bool
	sent    uint64
	expires events.Time
}

func (a *audience) offer(e events.Event) {
	if slices.ContainsFunc(a.streams, func(s *stream) bool { return s.role == Watcher || forClients(e) }) {
		a.fresh = append(a.fresh, e)
	}
}

func forClients(e events.Event) bool {
	switch e.Body.(type) {
	case *events.Progressed, *events.Logged, *events.Asked, *events.Accepted, *events.Answered, *events.TaskBegan, *events.Cancelled, *events.Finished:
		return true
	}
	return false
}

func (a *audience) hasClient() bool {
	return slices.ContainsFunc(a.streams, func(s *stream) bool { return s.role == Client })
}

// Attended reports whether any stream is attached.
func (m *Machine) Attended() bool { return len(m.audience.streams) > 0 }

// Attach joins a stream to the call, or renews it, and carries out its command.
func (m *Machine) Attach(from Addr, a *Attach) {
	answered, err := false, m.admit(from, a)
	// A stream that is still attached has been here before, so its browser's state is spent already.
	again := m.audience.find(from) != nil
	if err == nil && m.deciding() {
		answered, err = m.command(&a.Command, again)
	} else if err == nil && a.Command.Browser != nil && !again {
		err = ErrNotFound
	}
	if err == nil && a.Command.Signal != nil {
		err = m.takeSignal(a.Command.Signal)
	}
	if err == nil && a.Command.Verdict != nil {
		err = m.takeVerdict(a.Command.Verdict)
	}
	if err != nil {
		m.env.Deliver(from, &Delivery{Try: a.Try, Error: err})
		return
	}
	m.publish() // what came before this stream reaches it as backlog
	s := m.join(from, a)

	var backlog []events.Event
	if a.Role == Client {
		backlog = m.backlog(a.Cursor, a.Latest && !answered)
	} else {
		backlog = m.summary(false)
	}
	try := a.Try
	m.then(func() {
		if s.role == Client {
			backlog = m.forClient(s, backlog)
		} else if !m.audience.told { // a call that has promised nothing answers without waiting long for the store
			backlog = slices.DeleteFunc(backlog, func(e events.Event) bool { _, exposed := e.Body.(*events.Exposed); return exposed })
		}
		if s.wantsExposed && m.audience.told {
			backlog = slices.Insert(backlog, 0, events.Event{At: m.now, Body: &events.Exposed{}})
		}
		s.live, s.sent = true, 0
		if try != 0 || len(backlog) > 0 {
			m.env.Deliver(from, &Delivery{Try: try, Events: backlog})
		}
		if s.role == Once {
			m.audience.remove(s)
		}
	})
}

func (m *Machine) admit(from Addr, a *Attach) *mcp.Error {
	started := m.state.Started
	switch {
	case !a.AnyCaller && !started.Caller.Is(a.Caller), a.TaskOnly && !m.state.Task && !started.Detached:
		return ErrNotFound
	case a.Fingerprint != "" && a.Fingerprint != started.Fingerprint:
		return ErrKeyReuse
	case len(m.audience.streams) >= maxStreams && m.audience.find(from) == nil:
		return mcp.Errorf(mcp.CodeLimit, "this call already has %d streams attached, which is the limit: close one", maxStreams)
	}
	return nil
}

// command reports whether it answered an open question.
func (m *Machine) command(c *Command, again bool) (answered bool, err *mcp.Error) {
	m.expire() // a deadline that has passed comes before whatever arrives now
	if c.Browser != nil && !m.browserBack(c.Browser) && !again {
		return false, ErrNotFound
	}
	answered = m.answerAll(c.Answers)
	if c.Cancel != nil {
		m.Cancel(c.Cancel)
	}
	m.impatient = m.impatient || c.GiveUp
	if c.Retry && m.deciding() {
		m.retry()
	}
	if c.AtFront != "" {
		m.atFront(c.AtFront)
	}
	if c.Expose {
		m.expose()
	}
	return answered, nil
}

func (m *Machine) join(from Addr, a *Attach) *stream {
	s := m.audience.find(from)
	if s == nil {
		if i := slices.IndexFunc(m.audience.streams, func(s *stream) bool { return s.streamID == a.StreamID }); a.StreamID != "" && i >= 0 {
			m.env.Deliver(m.audience.streams[i].addr, &Delivery{Error: ErrReplaced})
			m.audience.remove(m.audience.streams[i])
		}
		s = &stream{addr: from, role: a.Role, streamID: a.StreamID}
		m.audience.streams = append(m.audience.streams, s)
	}
	s.level, s.resumable = a.Listener.Level, a.Resumable
	s.wantsExposed = s.wantsExposed || a.Resumable || a.Command.Expose
	if from.Node != m.cfg.Node {
		s.expires = m.now.Add(StreamLease)
	}
	if a.Credentials != nil {
		m.audience.credentials = a.Credentials
	}
	listener := m.audience.listener
	if a.Role == Client {
		listener = a.Listener
	}
	m.listen(listener)
	return s
}

// listen tells the handler who listens, at the least level that any stream wants.
func (m *Machine) listen(listener wire.Listener) {
	for _, s := range m.audience.streams {
		if s.level != 0 && !listener.Level.Admits(s.level) {
			listener.Level = s.level
		}
	}
	old := m.audience.listener
	m.audience.listener = listener
	changed := old.Can != listener.Can || old.Level != listener.Level || !bytes.Equal(old.ProgressToken, listener.ProgressToken)
	if changed && m.attempt.granted {
		// This does not wait its turn: the handler must know before it gets the answers that came with it.
		m.env.ToHandler(m.attempt.host, m.frame(0, &listener))
	}
}

// Renew extends the lease of a stream on another node. The answer is a numbered
// delivery, by which the stream sees whether it has missed any.
func (m *Machine) Renew(from Addr) {
	switch s := m.audience.find(from); {
	case s == nil:
		m.env.Deliver(from, &Delivery{Moved: true})
	case s.live:
		s.expires = m.now.Add(StreamLease)
		s.sent++
		m.env.Deliver(from, &Delivery{N: s.sent})
	}
}

// Detach removes a stream.
func (m *Machine) Detach(from Addr, how Parting) {
	s := m.audience.find(from)
	if s == nil {
		return
	}
	m.audience.remove(s)
	switch {
	case s.role != Client || m.audience.hasClient():
	case how == TurnedAway:
		m.refuseIfUnbegun()
	case how == Dropped && !m.state.Task && !m.state.Started.Detached && m.state.Started.Fingerprint == "":
		m.Cancel(&events.Cancelled{By: events.ByClient, Reason: "the client closed the stream"})
	}
}

func (a *audience) find(addr Addr) *stream {
	if i := slices.IndexFunc(a.streams, func(s *stream) bool { return s.addr == addr }); i >= 0 {
		return a.streams[i]
	}
	return nil
}

func (a *audience) remove(s *stream) {
	if i := slices.Index(a.streams, s); i >= 0 {
		a.streams = slices.Concat(a.streams[:i], a.streams[i+1:]) // a copy: a caller may be ranging over it
	}
}

// dismiss sends every stream to look for the call's next owner.
func (m *Machine) dismiss() {
	for _, s := range m.audience.streams {
		m.env.Deliver(s.addr, &Delivery{Moved: true})
	}
	m.audience.streams, m.audience.fresh = nil, nil
}
