package calls

import (
	"encoding/json"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// An Env is the world around a [Machine]. No method may block, or call back
// into the machine before it returns.
type Env interface {
	// Writable returns why no new journal can be opened now, or nil.
	Writable() *mcp.Error
	// Room returns why a call that has begun can record nothing new now, or nil. It can still end.
	Room() *mcp.Error
	// RequireFormat returns why the named feature cannot use the newest format of records now, or nil.
	RequireFormat(feature string) *mcp.Error
	// Upgraded reports whether every node and worker knows the newest format.
	Upgraded() bool
	// Append stores a record, and answers with Machine.Stored or Machine.Abandon.
	// There is one at a time.
	Append(Record)
	// Archive hands over all events of a finished call that has no journal.
	Archive([]events.Event)

	// Place reserves a host for an attempt, or returns "" and answers later with Machine.Placed.
	Place(attempt int, waited time.Duration) (host string)
	// ToHandler sends a frame to the host of an attempt. After a wire.Start or
	// wire.Attach, the host's end is reported as a wire.Gone or wire.Refuse frame.
	ToHandler(host string, frame wire.Frame)
	// CanHandOver reports whether another node could own the call and, if
	// withHandler, whether another process could run it.
	CanHandOver(withHandler bool) bool

	// Deliver sends to a stream.
	Deliver(Addr, *Delivery)

	// Crowded reports whether the node has so many calls in memory that those which only wait should leave soon.
	Crowded() bool
	// MayAsk returns why the caller may have no further call waiting on a question, or nil.
	MayAsk() *mcp.Error
	// Unseal opens what a [Browser] brought.
	Unseal(sealed string) (url string, err error)
	// Describe returns the definition of a tool that the caller may use. If there is
	// none, away says that the tool was offered lately, so that its worker may come back.
	Describe(tool string) (definition json.RawMessage, away bool)
	// StartChild attaches to a nested call, whose events go to Machine.FromChild.
	// It starts the call if there is none, unless the request is nil.
	StartChild(events.StepID, *wire.Invoke, Attach)
	// TellChild gives a nested call a command. A cancel may be for one that is not attached.
	TellChild(events.StepID, Command)
	// Announce puts a request in the inbox and tells the webhook of it, and answers with Machine.Announced.
	Announce(events.StepID, *Approval)
	// Unlist takes a request out of the inbox, if it can.
	Unlist(*Approval)
	// Enqueue puts a ticket in the queue of its lock, and answers with Machine.Enqueued. Dequeue takes it out.
	Enqueue(events.StepID, Ticket)
	Dequeue(Ticket)
	// Session carries out a wire.Session frame, and answers with Machine.Reply.
	Session(wire.Frame)
}

// A Record is a write to a call's journal.
type Record struct {
	Events []events.Event
	// Keep is set on the last record, which replaces all before it and is itself
	// removed after that long.
	Keep time.Duration
	// Brief says that the last record is kept only in case its acknowledgement is lost. It may go once that has come.
	Brief bool
	// Log, on the last record, holds all events of the call. Stored of them were in earlier records.
	Log    []events.Event
	Stored int
}

// An Addr names a stream.
type Addr struct{ Node, ID string }

// A Delivery is a message from a call to a stream.
type Delivery struct {
	// The answer to an [Attach] repeats its Try, and carries the backlog. N counts
	// the deliveries since, so that a stream sees a gap.
	Try    uint64         `msgpack:"try,omitempty"`
	N      uint64         `msgpack:"n,omitempty"`
	Events []events.Event `msgpack:"events,omitempty"`
	// Error ends the stream.
	Error *mcp.Error `msgpack:"error,omitempty"`
	// Moved says that this node does not own the call: attach again.
	Moved bool `msgpack:"moved,omitempty"`
}

// Config holds what all calls of a node share.
type Config struct {
	// Node is the id of this node.
	Node string
	// CallbackURL is passed to handlers.
	CallbackURL string
	// SignalURL is what the URL of a signal begins with, or "" if none can reach the node.
	SignalURL string
	// Authenticates says that callers sign in, without which nobody can approve anything.
	Authenticates bool

	// StoreAll gives every call a journal before its handler runs.
	StoreAll bool

	// Grace is how long a call goes on for a client that may come back.
	Grace time.Duration
	// CancelGrace is how long a cancelled handler may take to return.
	CancelGrace time.Duration
	// QuestionTimeout applies to a question that names none.
	QuestionTimeout time.Duration
	// SuspendAfter is how long a replayable handler may do nothing but wait before it is stopped.
	SuspendAfter time.Duration
	// BlockedTimeout is how long a call that has begun waits for a passing condition to pass, or for an operator.
	BlockedTimeout time.Duration
	// Retention is how long a finished call answers its handles.
	Retention time.Duration

	// Repairable counts every call as one whose events.Started says so.
	Repairable bool
	// MaxAttempts bounds the attempts in a row that die without getting anywhere.
	MaxAttempts int
	// MaxSteps bounds the steps and questions of one call.
	MaxSteps int
	// MaxPayload bounds a result, a step's value and a question, in bytes.
	MaxPayload int
}

const (
	// slowCall is the age at which any call gets a journal, so that operators
	// see it and a handler on a worker is not left without an owner.
	slowCall = 250 * time.Millisecond

	// storePatience is how long a call that has promised nothing waits for the store.
	storePatience = time.Second

	// Lease is how long, from its sending, a successful write proves that no other
	// node has run a step of the call. A node that takes a call over begins no
	// attempt for that long. Each counts on its own clock, so only their rates must agree.
	Lease = 200 * time.Millisecond

	// StreamLease is how long a stream on another node stays attached without attaching again.
	StreamLease = 10 * time.Second

	maxStreams       = 64
	maxOpenQuestions = 64
	maxRetries       = 3 // invalid answers to one question, beyond the first
	maxEffects       = 4096
)
