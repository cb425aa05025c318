package events

import (
	"encoding/json"

	"github.com/callstead/callstead/mcp"
)

// Started is the first event of every call.
type Started struct {
	Call string `msgpack:"call" json:"call"`
	// Node is the call's first owner.
	Node   string `msgpack:"node"   json:"node"`
	Target Target `msgpack:"target" json:"target"`
	// Method is tools/call, prompts/get, resources/read or completion/complete.
	Method string `msgpack:"method" json:"method"`
	// Args holds the arguments of a tool or prompt; {"uri"} for a resource;
	// {"argument", "context"} for a completion.
	Args    json.RawMessage `msgpack:"args,omitempty"   json:"args,omitempty"`
	Caller  Caller          `msgpack:"caller"           json:"caller"`
	Hidden  json.RawMessage `msgpack:"hidden,omitempty" json:"hidden,omitempty"`
	Request Request         `msgpack:"request"          json:"request"`
	// Answers came with the first request, for questions of those fixed keys.
	Answers map[string]json.RawMessage `msgpack:"answers,omitempty" json:"answers,omitempty"`
	// Fingerprint is a hash of the arguments of a call that a repeat may join:
	// one with an idempotency key, or a detached one.
	Fingerprint string `msgpack:"fingerprint,omitempty" json:"fingerprint,omitempty"`
	Replayable  bool   `msgpack:"replayable,omitempty"  json:"replayable,omitempty"`
	// Detached says that the call goes on whether or not a client waits for it.
	Detached bool `msgpack:"detached,omitempty" json:"detached,omitempty"`
	// HiddenHash is a hash of a detached call's hidden context, which outlasts the context itself.
	HiddenHash string `msgpack:"hidden_hash,omitempty" json:"-"`
	// Repairable holds the call for an operator if its replay diverges or keeps crashing.
	Repairable bool `msgpack:"repairable,omitempty" json:"repairable,omitempty"`
	// Nonce tells the call's step keys from those of an earlier call with the same idempotency key.
	Nonce string `msgpack:"nonce,omitempty" json:"-"`
	// Private keeps the call's payloads out of history.
	Private  bool `msgpack:"private,omitempty"  json:"private,omitempty"`
	Deadline Time `msgpack:"deadline,omitempty" json:"deadline,omitempty"`
	// Parent is the call that made this one, at a Depth of one less.
	Parent string `msgpack:"parent,omitempty" json:"parent,omitempty"`
	Depth  int    `msgpack:"depth,omitempty"  json:"depth,omitempty"`
	// Ancestors are the calls above a nested call, the outermost first.
	Ancestors []Ancestor `msgpack:"ancestors,omitempty" json:"-"`
}

// An Ancestor is a call above another, with hashes of the locks that it held when it made its nested call.
type Ancestor struct {
	Call  string   `msgpack:"call"`
	Locks []string `msgpack:"locks,omitempty"`
}

// Claimed says that a node took the call over.
type Claimed struct {
	Node string `msgpack:"node" json:"node"`
}

// Released says that the owner let go of the call, which any node may now claim.
type Released struct{}

// Attempted says that a run of the handler was granted to a process.
type Attempted struct {
	Attempt int `msgpack:"attempt" json:"attempt"`
	// Host is the worker or node that runs the handler.
	Host string `msgpack:"host" json:"host"`
	// Trial says that the handler waits for a [Tried], since the call has few attempts left.
	Trial bool `msgpack:"trial,omitempty" json:"trial,omitempty"`
	// Acts says that the handler may begin its first step with nothing more recorded.
	Acts bool `msgpack:"acts,omitempty" json:"-"`
}

// Tried says that an attempt on trial runs now, apart from all others on trial.
// With Passed, it has outlived the lost attempts, and those no longer count.
type Tried struct {
	Passed bool `msgpack:"passed,omitempty" json:"passed,omitempty"`
}

// Interrupted says that the current attempt ended without an outcome.
type Interrupted struct {
	Why Interruption `msgpack:"why" json:"why"`
}

// An Interruption is the reason why an attempt ended early.
type Interruption string

// The reasons for an [Interrupted] event.
const (
	Refused    Interruption = "refused"     // the host never ran the handler
	Lost       Interruption = "lost"        // the host died, or is presumed dead
	Suspended  Interruption = "suspended"   // the handler was only waiting
	HandedOver Interruption = "handed_over" // the host is shutting down
	// SuspendedOnCalls is Suspended while nested calls are open, which the owner goes on following.
	SuspendedOnCalls Interruption = "suspended_on_calls"
	Abandoned        Interruption = "abandoned" // the handler could not go on, or did not return when cancelled
)

// Blocked says that the call cannot go on for now, and why. [Unblocked], a new
// attempt or a cancel ends that.
type Blocked struct {
	Reason string `msgpack:"reason" json:"reason"`
	// Until is set if the handler is not run before then, unless an operator asks for it.
	Until Time `msgpack:"until,omitempty" json:"until,omitempty"`
	// Held says that only an operator can make the call go on, and that it ends at Until.
	Held bool `msgpack:"held,omitempty" json:"held,omitempty"`
}

// Unblocked says that a blocked call goes on.
type Unblocked struct{}

// Undoing says that the call has not succeeded, and will end with Outcome once its undos have run.
type Undoing struct {
	Outcome Finished `msgpack:"outcome" json:"outcome"`
}

// Exposed says that a client may hold a handle with which to come back.
type Exposed struct{}

// TaskBegan says that the call goes on as a task.
type TaskBegan struct{}

// Progressed is a report of progress. Its Value is above every earlier one.
type Progressed struct {
	Value float64 `msgpack:"value" json:"value"`
	// Total is 0 when it is unknown.
	Total   float64 `msgpack:"total,omitempty"   json:"total,omitempty"`
	Message string  `msgpack:"message,omitempty" json:"message,omitempty"`
}

// Logged is a log line for the client.
type Logged struct {
	// Position rises from line to line, and is the same for the same line of a replay.
	Position uint64          `msgpack:"position"         json:"position"`
	Level    mcp.Level       `msgpack:"level"            json:"level"`
	Logger   string          `msgpack:"logger,omitempty" json:"logger,omitempty"`
	Data     json.RawMessage `msgpack:"data"             json:"data,omitempty"`
}

// Cancelled says that the call was told to stop. [Finished] follows when its
// handler returns or its grace time ends.
type Cancelled struct {
	By     Canceller `msgpack:"by"               json:"by"`
	Reason string    `msgpack:"reason,omitempty" json:"reason,omitempty"`
}

// A Canceller is who or what cancelled a call.
type Canceller string

// The causes of a [Cancelled] event.
const (
	ByClient   Canceller = "client"
	ByOperator Canceller = "operator"
	ByDeadline Canceller = "deadline"
	ByAbsence  Canceller = "absence" // no client came back for it
)

// Finished is the last event of every call. A cancelled call may have both an
// Error and a partial Result.
type Finished struct {
	Outcome Outcome `msgpack:"outcome" json:"outcome"`
	// Result is the MCP result object, without resultType.
	Result json.RawMessage `msgpack:"result,omitempty" json:"result,omitempty"`
	Error  *mcp.Error      `msgpack:"error,omitempty"  json:"error,omitempty"`
}

// An Outcome is how a call ended.
type Outcome string

// The outcomes of a call.
const (
	OutcomeCompleted Outcome = "completed"
	OutcomeToolError Outcome = "tool_error" // a result with isError
	OutcomeFailed    Outcome = "failed"     // a JSON-RPC error
	OutcomeCancelled Outcome = "cancelled"
	OutcomeTimeout   Outcome = "timeout"
	OutcomeUnknown   Outcome = "unknown" // the handler may or may not have done its work
)

func (*Started) event()     {}
func (*Claimed) event()     {}
func (*Released) event()    {}
func (*Attempted) event()   {}
func (*Interrupted) event() {}
func (*Tried) event()       {}
func (*Blocked) event()     {}
func (*Unblocked) event()   {}
func (*Undoing) event()     {}
func (*Exposed) event()     {}
func (*TaskBegan) event()   {}
func (*Progressed) event()  {}
func (*Logged) event()      {}
func (*Cancelled) event()   {}
func (*Finished) event()    {}
