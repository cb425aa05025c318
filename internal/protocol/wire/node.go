package wire

import (
	"encoding/json"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/mcp"
)

// This file holds the frames that a node sends.

// Start grants an attempt. The fields that it shares with events.Started mean the same.
type Start struct {
	// Epoch counts the call's owners. A handler obeys the highest that it has seen.
	Epoch   int             `msgpack:"epoch"`
	Target  events.Target   `msgpack:"target"`
	Method  string          `msgpack:"method"`
	Args    json.RawMessage `msgpack:"args,omitempty"`
	Caller  events.Caller   `msgpack:"caller"`
	Hidden  json.RawMessage `msgpack:"hidden,omitempty"`
	Request events.Request  `msgpack:"request"`
	// Format is the newest that the owner knows. It takes no request of a later one.
	Format     int  `msgpack:"format,omitempty"`
	Replayable bool `msgpack:"replayable,omitempty"`
	// Nonce, if set, is part of every step key.
	Nonce string `msgpack:"nonce,omitempty"`
	// Credentials holds the headers that are never stored.
	Credentials map[string][]string `msgpack:"credentials,omitempty"`
	Listener    Listener            `msgpack:"listener"`
	// TimeoutMS is the time left until the call's deadline, if it has one.
	TimeoutMS int64 `msgpack:"timeout_ms,omitempty"`
	// TrialMS, if set, says that the call may be one that crashes its process. The
	// host runs one such attempt at a time, for this long, and reports that with a [Trial].
	TrialMS int64 `msgpack:"trial_ms,omitempty"`
	// PermitEnds is until when the first request may be a [Step] that has Begun, on the owner's clock. The frame
	// may come late, so the host is sent that time as PermitUntilMS, on the clock of its own [Heartbeat.UptimeMS].
	PermitEnds    events.Time `msgpack:"-"`
	PermitUntilMS int64       `msgpack:"permit_until_ms,omitempty"`
	// CallbackURL is where a browser comes back to after a URL question.
	CallbackURL string `msgpack:"callback_url,omitempty"`
	// Traceparent names the call's span, in the form of W3C Trace Context.
	Traceparent string `msgpack:"traceparent,omitempty"`
}

// Listener describes whoever listens to a call now. It changes from round to round.
type Listener struct {
	Can mcp.Capabilities `msgpack:"can,omitempty"`
	// Level is the least level of log that anyone wants.
	Level         mcp.Level       `msgpack:"level,omitempty"`
	ProgressToken json.RawMessage `msgpack:"progress_token,omitempty"`
}

// Attach says that its sender owns the call. An owner repeats it every few
// seconds, and the handler answers by sending its open requests again.
type Attach struct {
	Epoch int `msgpack:"epoch"`
}

// Reply answers the request with the frame's ID.
type Reply struct {
	// Run tells the handler to run the step, for which nothing is recorded.
	Run     bool            `msgpack:"run,omitempty"`
	Value   json.RawMessage `msgpack:"value,omitempty"`
	Failure *events.Failure `msgpack:"failure,omitempty"`
	// Answers answer an [Ask], question by question. The answer to a question
	// with a State is {"action": "accept", "url": …} once the browser is back.
	Answers []events.Result `msgpack:"answers,omitempty"`
	// PermitMS, in the reply to a [Record], lets the handler's next request be a [Step] that
	// has Begun, for so long after the record was sent.
	PermitMS int64 `msgpack:"permit_ms,omitempty"`
}

// Cancel asks the handler to clean up and return.
type Cancel events.Cancelled

// Stop ends an attempt: nothing more that it sends will count.
type Stop struct{}

// Probe asks whether the handler only waits for replies, and is answered by
// [Idle]. It goes only to a handler that has stated an [Order].
type Probe struct {
	Number uint64 `msgpack:"number"`
}

// Describe asks a worker for its [Catalog].
type Describe struct{}

func (*Start) frame()    {}
func (*Listener) frame() {}
func (*Attach) frame()   {}
func (*Reply) frame()    {}
func (*Cancel) frame()   {}
func (*Stop) frame()     {}
func (*Probe) frame()    {}
func (*Describe) frame() {}
