package calls

import (
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// attempt is what this owner knows of the handler's current run.
type attempt struct {
	number int
	host   string
	// granted says that the host has been told to run the handler, or that it has a new owner.
	granted      bool
	cancelSent   bool
	hostDraining bool
	onTrial      bool

	// placing says that a host is being looked for, and queuedAt since when.
	placing  bool
	queuedAt events.Time

	// activeAt is when the handler last did something or was given something to go on with, and activity counts those times.
	activeAt    events.Time
	activity    uint64
	lastRequest uint64
	// statesOrder says that the host is of format 2. probed is the activity at the last probe, and probedAt its time.
	statesOrder bool
	probed      uint64
	probedAt    events.Time

	// waits holds the open requests by their frames' ids, and waitsOn by their rows.
	waits   map[uint64]*wait
	waitsOn map[events.StepID][]*wait
	session sessionUse

	// postponed holds the requests to take again at retryAt. obstacle is what keeps them, or the attempt itself, from beginning.
	postponed []wire.Frame
	retryAt   events.Time
	obstacle  *mcp.Error
	// storeless is why the handler was refused something that needs a journal, if it was.
	storeless *mcp.Error

	// replays says that this owner started the attempt after an earlier one, and so sees all that it repeats.
	replays bool
	replay
	// lines counts the attempt's log lines that have no fixed position, by a hash of their text.
	lines map[uint64]int

	// replaysToUndo says that the attempt was started only for the call's undos, and undoes that it has come to them.
	replaysToUndo, undoes bool
}

// working reports whether a step is running, or some other request is being carried out.
func (a *attempt) working() bool {
	for _, w := range a.waits {
		if w.working {
			return true
		}
	}
	return false
}

func (m *Machine) active() {
	m.attempt.activeAt = m.now
	m.attempt.activity++
}

func (m *Machine) place() {
	a := &m.attempt
	if a.queuedAt == 0 {
		a.queuedAt = m.now
	}
	a.placing = true
	if host := m.env.Place(m.state.Attempt+1, m.now.Sub(a.queuedAt)); host != "" {
		m.Placed(host, nil)
	}
}

// Placed reports where the next attempt runs, or why it cannot.
func (m *Machine) Placed(host string, err *mcp.Error) {
	s := &m.state
	if !m.attempt.placing || !m.deciding() {
		return
	}
	if err != nil {
		m.notPlaced(err)
		return
	}
	replays, onTrial, acts := s.Runs > 0, m.needsTrial(), m.beginsStored(host)
	if acts {
		m.exposeIfResumable()
		m.journal.open = true
	}
	m.emit(&events.Attempted{Attempt: s.Attempt + 1, Host: host, Trial: onTrial, Acts: acts})
	m.hold()
	if m.journal.sent > 0 && !s.Started.Replayable {
		m.journal.binding = true // or a claimant could find a journal without this attempt, and run the handler again
	}
	m.attempt = attempt{
		number: s.Attempt, host: host, activeAt: m.now, queuedAt: m.attempt.queuedAt,
		onTrial: onTrial, replays: replays, replay: newReplay(s), replaysToUndo: s.Undoing != nil,
	}
	m.resume, m.graceFrom = false, m.now
	m.grant(m.startFrame)
}

func (m *Machine) notPlaced(err *mcp.Error) {
	switch s := &m.state; {
	case s.Cancelled != nil && !s.owesUndos(), s.Runs == 0 && !m.begun():
		m.giveUp(err)
	case passing(err):
		m.attempt = attempt{obstacle: err}
	case s.Runs == 0:
		m.giveUp(err)
	default:
		m.cannotReplay("it was interrupted and cannot be replayed: %s", err.Message)
	}
}

// adopt joins the attempt that the last owner left running.
func (m *Machine) adopt() {
	m.attempt = attempt{number: m.state.Attempt, host: m.state.Host, activeAt: m.now, granted: true}
	m.toHandler(0, &wire.Attach{Epoch: m.state.Epoch})
	m.grant(func() wire.Body { listener := m.audience.listener; return &listener })
	m.sendCancel()
}

// grant builds its frame only when it is sent, by when the client that caused
// it has attached, with its credentials.
func (m *Machine) grant(body func() wire.Body) {
	number := m.attempt.number
	m.then(func() {
		if m.attempt.number == number {
			m.attempt.granted, m.graceFrom = true, m.now
			m.active()
			m.env.ToHandler(m.attempt.host, m.frame(0, body()))
		}
	})
}

func (m *Machine) startFrame() wire.Body {
	s := m.state.Started
	start := &wire.Start{
		Epoch: m.state.Epoch, Target: s.Target, Method: s.Method, Args: s.Args,
		Caller: s.Caller, Hidden: s.Hidden, Request: s.Request,
		Format: events.NewestFormat, Replayable: s.Replayable, Nonce: s.Nonce, PermitEnds: m.permitEnds(),
		Credentials: m.audience.credentials, Listener: m.audience.listener,
		CallbackURL: m.cfg.CallbackURL, Traceparent: m.Traceparent,
	}
	if m.attempt.onTrial {
		start.TrialMS = m.state.trialTime().Milliseconds()
	}
	if s.Deadline != 0 && !m.state.ending() { // a replay that is to clean up must first get back to where it was
		start.TimeoutMS = int64(max(s.Deadline.Sub(m.now), 0)/time.Millisecond) + 1
	}
	return start
}

func (m *Machine) frame(id uint64, body wire.Body) wire.Frame {
	return wire.Frame{Call: m.state.Started.Call, Attempt: m.attempt.number, ID: id, Body: body}
}

func (m *Machine) toHandler(id uint64, body wire.Body) {
	if host := m.attempt.host; host != "" {
		frame := m.frame(id, body)
		m.then(func() {
			if id != 0 {
				m.active()
			}
			m.env.ToHandler(host, frame)
		})
	}
}

// FromHandler takes a frame from the handler. One of a stale attempt counts for nothing.
func (m *Machine) FromHandler(frame wire.Frame) {
	a := &m.attempt
	if !m.deciding() || a.host == "" || frame.Attempt != a.number {
		return
	}
	if answer, ok := frame.Body.(*wire.Idle); ok {
		m.idle(answer)
		return
	}
	if frame.ID == 0 || frame.ID > a.lastRequest { // a request sent again is no sign of work
		a.lastRequest = max(a.lastRequest, frame.ID)
		m.active()
	}
	a.statesOrder = a.statesOrder || frame.Order != wire.Unstated
	switch body := frame.Body.(type) {
	case wire.Request:
		if a.findsItsUndos() {
			m.graceFrom = m.now
		}
		m.request(frame)
	case *wire.Record:
		m.recordStep(frame, body)
	case *wire.Progress:
		m.progress((*events.Progressed)(body))
	case *wire.Log:
		m.log(body, frame.Order)
	case *wire.Return:
		m.returned(body)
	case *wire.Refuse:
		queuedAt := a.queuedAt
		m.interrupt(events.Refused)
		a.queuedAt = queuedAt
	case *wire.Gone:
		m.lost()
	}
}

// interrupt ends the current attempt without an outcome.
func (m *Machine) interrupt(why events.Interruption) {
	m.emit(&events.Interrupted{Why: why})
	m.hold()
	m.stopHandler()
}

func (m *Machine) stopHandler() {
	if host := m.attempt.host; host == m.cfg.Node || (host != "" && m.state.Finished == nil) {
		// No later owner could use this attempt, so it need not outlive the write.
		m.env.ToHandler(host, m.frame(0, &wire.Stop{}))
	} else {
		m.toHandler(0, &wire.Stop{})
	}
	m.attempt = attempt{}
}

func (m *Machine) lost() {
	host := m.attempt.host
	m.interrupt(events.Lost)
	switch {
	case !m.state.Started.Replayable:
		m.unknown("the process that ran it (%s) stopped, and it is not marked durable or read-only, so it was not run again", host)
	case m.state.Losses >= m.cfg.MaxAttempts:
		m.cannotReplay("its process stopped in each of %d attempts in a row, so it was not run again", m.state.Losses)
	}
}
