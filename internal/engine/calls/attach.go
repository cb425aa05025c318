package calls

import (
	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
)

// A Ref finds a call.
type Ref struct {
	Call string `msgpack:"c"`
	// Node is the owner last known. It is a hint that saves a read, and may be empty.
	Node string `msgpack:"n,omitempty"`
}

// A Cursor is what a client has seen of a call. It is made of the events' own
// values, not of their numbers, so it stays right when an owner dies with
// events that it had delivered but not stored.
type Cursor struct {
	Progressed bool    `msgpack:"h,omitempty"`
	Progress   float64 `msgpack:"p,omitempty"`
	// Log is the position of the last log line.
	Log uint64 `msgpack:"l,omitempty"`
	// Asked is the Seq of the last question. Leave it 0 to be shown all that are open.
	Asked uint64 `msgpack:"a,omitempty"`
}

// Advance moves the cursor past e, and reports whether e was still ahead of it.
func (c *Cursor) Advance(e events.Event) bool {
	switch body := e.Body.(type) {
	case *events.Progressed:
		if c.Progressed && body.Value <= c.Progress {
			return false
		}
		c.Progressed, c.Progress = true, body.Value
	case *events.Logged:
		if body.Position <= c.Log {
			return false
		}
		c.Log = body.Position
	case *events.Asked:
		if e.Seq <= c.Asked {
			return false
		}
		c.Asked = e.Seq
	}
	return true
}

// A Command is what a client or an operator wants of a call. Giving it twice
// changes nothing.
type Command struct {
	// Answers holds, by key, the client's result objects, or its errors as
	// events.FailRefused. Keys that are not open are ignored.
	Answers map[string]events.Result `msgpack:"answers,omitempty"`
	Cancel  *events.Cancelled        `msgpack:"cancel,omitempty"`
	// GiveUp ends a call that is ending once it is blocked or its time to return is over, with or without its undos.
	GiveUp bool `msgpack:"give_up,omitempty"`
	// Expose asks for an events.Exposed, which comes once the call is stored.
	Expose bool `msgpack:"expose,omitempty"`
	// Retry makes a call go on that is held for repair, or that waits to try an undo again.
	Retry bool `msgpack:"retry,omitempty"`
	// Browser answers the question that waits for it, or fails the command.
	Browser *Browser `msgpack:"browser,omitempty"`
	// Signal and Verdict are stored, or are repeats, or fail the command.
	Signal  *events.Signalled `msgpack:"signal,omitempty"`
	Verdict *Verdict          `msgpack:"verdict,omitempty"`
	// AtFront is the id of a [Ticket] that has been seen at the front of its queue.
	AtFront string `msgpack:"at_front,omitempty"`
}

// Empty reports whether the command asks for nothing.
func (c *Command) Empty() bool {
	return len(c.Answers) == 0 && c.Cancel == nil && !c.GiveUp && !c.Expose && !c.Retry && c.Browser == nil && c.Signal == nil && c.Verdict == nil && c.AtFront == ""
}

// A Browser has come back from a URL question.
type Browser struct {
	State string `msgpack:"state"`
	// Sealed is the URL that it came with, sealed under [BrowserBinding].
	Sealed string `msgpack:"sealed"`
}

// BrowserBinding is the binding under which a browser's URL, or the headers of a signal, are sealed for a call.
func BrowserBinding(call string) string { return "browser\x00" + call }

// A Role is why someone attaches to a call.
type Role uint8

const (
	// Client gets progress, logs, open questions (Asked; then Accepted or
	// Answered when they close), Exposed, TaskBegan, Cancelled and Finished. While one is
	// attached, the call is wanted.
	Client Role = iota
	// Watcher gets the call's summary and then every event, and keeps nothing alive.
	Watcher
	// Once gets the summary, after its command is stored, and is then detached.
	Once
)

// Attach joins a stream to a call. A first request, a later round, a resumed
// stream, a repeat, a task's poll and an operator's watch are all this.
type Attach struct {
	Role Role `msgpack:"role,omitempty"`
	// Caller must be the call's own. For anyone else, the call does not exist.
	// AnyCaller lifts that for operators and browsers.
	Caller    events.Caller `msgpack:"caller"`
	AnyCaller bool          `msgpack:"any_caller,omitempty"`
	// TaskOnly makes a call that is neither a task nor detached count as not existing.
	TaskOnly bool    `msgpack:"task_only,omitempty"`
	Cursor   Cursor  `msgpack:"cursor"`
	Command  Command `msgpack:"command"`
	// Latest is for a request that may be a repeat, whose position is then unknown.
	// Unless it answers an open question, its backlog is only the latest progress.
	Latest bool `msgpack:"latest,omitempty"`

	// Listener and Credentials come from the current request.
	Listener    wire.Listener       `msgpack:"listener"`
	Credentials map[string][]string `msgpack:"credentials,omitempty"`
	// Resumable is for a stream with event ids. It gets an events.Exposed ahead
	// of its first event, or once the call turns out slow. If the store is down,
	// events come without it.
	Resumable bool `msgpack:"resumable,omitempty"`
	// StreamID, if set, ends any other stream of the same id with [ErrReplaced].
	StreamID string `msgpack:"seat,omitempty"`

	// Fingerprint is that of a repeat's arguments, which must be the call's.
	Fingerprint string `msgpack:"fingerprint,omitempty"`
	// Try is repeated in the first delivery, to tell it from those of earlier attaches.
	Try uint64 `msgpack:"try,omitempty"`
}

// A Parting is how a stream leaves a call that has not finished.
type Parting uint8

const (
	// MayReturn leaves the call running if a client holds a handle to it: until
	// its open questions expire, or else for the grace time.
	MayReturn Parting = iota
	// Dropped cancels the call, unless it is a task, has an idempotency key or
	// has another client.
	Dropped
	// TurnedAway says that the client has been refused before the call could answer it, and so believes that it did not begin.
	TurnedAway
)
