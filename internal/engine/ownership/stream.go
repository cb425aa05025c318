package ownership

import (
	"maps"
	"slices"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/mcp"
)

const (
	// watchEvery is how often a stream checks on an owner that is elsewhere or has not answered.
	watchEvery = 200 * time.Millisecond
	// attachAgain is how long an attach may go unanswered before it is sent again.
	attachAgain = 600 * time.Millisecond
	renewEvery  = calls.StreamLease / 5

	// A stream gives up on a call that it has never reached after reachTimeout, which outlasts the
	// election of a stream leader. It gives one that it has reached as long as an owner gives the store.
	reachTimeout   = 20 * time.Second
	silenceTimeout = 2 * time.Minute
)

// A StreamEnv is the world around a [Stream]. No method may block, or call back
// into the stream before it returns.
type StreamEnv interface {
	// ToCall sends a request to the call's [Machine] on the given node.
	ToCall(node string, request Request)
	// Push gives the client events that it has not had, which it must not change. With last, nothing follows.
	Push(owner string, evs []events.Event, last bool)
	// Fail ends the stream with an error.
	Fail(*mcp.Error)
	// Closed returns an error once the node has shut down, and StoreAway one while it cannot reach the store.
	Closed() *mcp.Error
	StoreAway() *mcp.Error
}

// A Stream keeps one client attached to a call, whichever node owns that.
// Whenever it is in doubt it attaches again, from its cursor. Begin with
// [Stream.Open], and follow every run of inputs with [Stream.Advance].
type Stream struct {
	cluster Cluster
	env     StreamEnv
	call    string
	// owner is the node that last answered, or the best guess.
	owner string

	// opening is the first attach, which is shared and never changed. Later ones
	// differ from it in the fields that follow.
	opening *calls.Attach
	try     uint64
	cursor  calls.Cursor
	command calls.Command
	level   mcp.Level

	beginning Beginning
	// byHandle says that the client named the call, by a handle or a key, and byKey that it was a key.
	byHandle, byKey bool

	// awaited is the Try of the oldest attach that is still unanswered, or 0,
	// and commanded that of the first to carry the whole command.
	awaited, commanded uint64
	// reached says that the call has ever answered, and received numbers the last delivery.
	reached  bool
	received uint64
	// askedAt is when the last request went to the call, and heardAt when it last answered or was first awaited.
	askedAt, heardAt events.Time
	// seen holds the events that a call repeats in every backlog.
	seen struct{ started, exposed, task, cancelled bool }

	parting       calls.Parting
	closing, over bool
}

// NewStream returns a stream that has not attached yet. With a beginning, it starts the call if there is none.
func NewStream(cluster Cluster, env StreamEnv, ref calls.Ref, a *calls.Attach, b Beginning) Stream {
	return Stream{
		cluster: cluster, env: env, call: ref.Call, owner: ref.Node,
		opening: a, cursor: a.Cursor, command: a.Command, level: a.Listener.Level, beginning: b,
	}
}

// Open sends the first attach.
func (s *Stream) Open(now events.Time) {
	if b := s.beginning; b != nil && !b.Keyed() {
		// A new call on this node cannot miss its first message, so that needs no answer.
		s.beginning, s.reached = nil, true
		s.env.ToCall(s.cluster.Node(), &Attach{Attach: s.opening, Beginning: b})
		return
	}
	s.byHandle, s.byKey = true, s.beginning != nil
	s.attach(now)
	s.commanded = s.try
}

// Command gives the call a command, and keeps giving it until it is stored.
func (s *Stream) Command(now events.Time, command *calls.Command) {
	pending := &s.command
	if len(command.Answers) > 0 {
		answers := maps.Clone(command.Answers) // the old map may be in a message
		maps.Copy(answers, pending.Answers)
		pending.Answers = answers
	}
	if pending.Cancel == nil {
		pending.Cancel = command.Cancel
	}
	if command.Expose {
		pending.Expose, s.seen.exposed = true, false
	}
	s.attach(now)
	s.commanded = s.try
}

// SetLevel changes the least level of log that the client wants.
func (s *Stream) SetLevel(now events.Time, level mcp.Level) {
	s.level = level
	s.attach(now)
}

// Close ends the stream, once any answer or cancel has been stored.
func (s *Stream) Close(how calls.Parting) { s.parting, s.closing = how, true }

func (s *Stream) attach(now events.Time) {
	if s.over {
		return
	}
	s.try++
	s.askedAt = now
	if s.awaited == 0 {
		s.awaited, s.heardAt = s.try, now
	}
	a := *s.opening
	a.Try, a.Cursor, a.Command, a.Listener.Level, a.Latest = s.try, s.cursor, s.command, s.level, a.Latest && !s.reached
	s.send(&Attach{Attach: &a, Beginning: s.beginning})
}

// send goes to the owner if it is believed alive. Otherwise this node looks for the call.
func (s *Stream) send(request Request) {
	if s.remote() && s.cluster.Alive(s.owner) {
		s.env.ToCall(s.owner, request)
	} else {
		s.env.ToCall(s.cluster.Node(), request)
	}
}

func (s *Stream) remote() bool { return s.owner != s.cluster.Node() }

// Delivered takes what a node has sent the stream.
func (s *Stream) Delivered(now events.Time, d *calls.Delivery, from string) {
	switch {
	case s.over:
		return
	case d.Error != nil:
		s.refused(d.Error)
		return
	case d.Moved:
		if from == s.owner || s.awaited != 0 {
			s.owner = ""
			s.attach(now)
		}
		return
	case d.N == 0:
		s.answered(d.Try)
	case from != s.owner:
		return
	case d.N != s.received+1:
		if s.awaited == 0 {
			s.attach(now)
		}
		return
	}
	s.owner, s.received, s.heardAt = from, d.N, now
	if s.opening.Role == calls.Once {
		s.over = true
		s.env.Push(from, d.Events, true)
	} else if n := len(d.Events); n > 0 {
		_, s.over = d.Events[n-1].Body.(*events.Finished)
		s.env.Push(from, s.unseen(d.Events), s.over)
	}
}

func (s *Stream) answered(try uint64) {
	s.reached, s.beginning = true, nil
	if try >= s.commanded {
		s.command, s.awaited = calls.Command{Expose: s.command.Expose && !s.seen.exposed}, 0
	}
}

// unseen leaves out the events that the client has had. It copies evs only if there are any, as other streams share them.
func (s *Stream) unseen(evs []events.Event) []events.Event {
	for i, e := range evs {
		if s.repeats(e) {
			return append(evs[:i:i], slices.DeleteFunc(slices.Clone(evs[i+1:]), s.repeats)...)
		}
	}
	return evs
}

// repeats reports whether the client has had an event, and notes that it now has.
func (s *Stream) repeats(e events.Event) bool {
	var seen *bool
	switch e.Body.(type) {
	case *events.Started:
		seen = &s.seen.started
	case *events.Exposed:
		seen = &s.seen.exposed
	case *events.TaskBegan:
		seen = &s.seen.task
	case *events.Cancelled:
		seen = &s.seen.cancelled
	default:
		return !s.cursor.Advance(e)
	}
	before := *seen
	*seen = true
	return before
}

func (s *Stream) refused(err *mcp.Error) {
	switch {
	case s.byKey && calls.Is(err, calls.ErrNotFound): // a refusal frees its key so soon that a stream can miss it
		s.fail(mcp.Errorf(mcp.CodeUnavailable, "the call with this key was refused before it began, or has been erased: try again"))
	case !s.reached, calls.Is(err, calls.ErrReplaced):
		s.fail(err)
	case err.Code != mcp.CodeUnavailable || s.env.Closed() != nil:
		s.lose(err)
	}
}

// lose ends a stream whose call may have begun its work. Only a client that can find the call again may be told to try.
func (s *Stream) lose(why *mcp.Error) {
	if why.Code != mcp.CodeUnavailable || (!s.byHandle && !s.seen.exposed) {
		why = mcp.Errorf(mcp.CodeOutcomeUnknown, "the outcome of call %s is unknown, as this node lost touch with it: %s", s.call, why.Message)
	}
	s.fail(why)
}

// turnAway refuses a client whose call has never answered, and tells the call, which may yet be about to begin.
func (s *Stream) turnAway(err *mcp.Error) {
	s.send(&Detach{calls.TurnedAway})
	s.fail(err)
}

func (s *Stream) fail(err *mcp.Error) {
	s.over = true
	s.env.Fail(err)
}

// Advance does what the inputs and the time call for. It returns when to call
// it again at the latest, or 0, and whether the stream is over.
func (s *Stream) Advance(now events.Time) (wake events.Time, over bool) {
	commanding := s.awaited != 0 && (len(s.command.Answers) > 0 || s.command.Cancel != nil)
	switch {
	case s.over:
	case s.closing && !commanding:
		s.send(&Detach{s.parting})
		s.over = true
	case s.awaited == 0 && !s.remote(): // nothing is lost within a node
		return 0, false
	default:
		s.watch(now)
	}
	return now.Add(watchEvery), s.over
}

func (s *Stream) watch(now events.Time) {
	silent, closed, storeAway := now.Sub(s.heardAt), s.env.Closed(), s.env.StoreAway()
	switch {
	case closed != nil:
		s.refused(closed)
	case !s.reached && storeAway != nil && silent > 0:
		s.turnAway(storeAway)
	case !s.reached && silent > reachTimeout:
		s.turnAway(mcp.Errorf(mcp.CodeUnavailable, "no node answered for this call within %v: try again", reachTimeout))
	case silent > silenceTimeout:
		s.lose(mcp.Errorf(mcp.CodeUnavailable, "no node answered for this call within %v", silenceTimeout))
	case s.remote() && s.owner != "" && s.cluster.Dead(s.owner, false):
		s.owner = ""
		s.attach(now)
	case s.awaited != 0:
		// The pause grows with the wait, so that a long outage does not pile copies up.
		if now.Sub(s.askedAt) >= min(max(attachAgain, silent/4), renewEvery) {
			s.attach(now)
		}
	case silent > 2*renewEvery:
		s.attach(now)
	case now.Sub(s.askedAt) >= renewEvery:
		s.askedAt = now
		s.send(&Renew{})
	}
}
