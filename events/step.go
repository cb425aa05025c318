package events

import (
	"encoding/json"
	"strconv"
)

// A StepID names a step by its name and occurrence. A durable sleep and a
// nested call are steps too, which the node carries out.
type StepID struct {
	// Kind is empty for a step of the handler's own, "sleep" or "call".
	Kind string `msgpack:"kind,omitempty" json:"kind,omitempty"`
	Name string `msgpack:"name,omitempty" json:"name,omitempty"`
	// N counts the earlier steps of this kind and name in the call.
	N int `msgpack:"n,omitempty" json:"n"`
}

// String returns a name such as "charge#0" or "call:echo#2".
func (id StepID) String() string {
	name := id.Name + "#" + strconv.Itoa(id.N)
	if id.Kind != "" {
		return id.Kind + ":" + name
	}
	return name
}

// StepStarted is recorded for a step whose start matters: one that may run at
// most once, a sleep, and one that needs proof that its owner still is the owner.
type StepStarted struct {
	Step StepID `msgpack:"step" json:"step"`
	// Until is when a sleep ends.
	Until Time `msgpack:"until,omitempty" json:"until,omitempty"`
}

// StepFinished holds what a step returned, and will return on every replay.
type StepFinished struct {
	Step   StepID `msgpack:"step"   json:"step"`
	Result Result `msgpack:"result" json:"result"`
}

// A Result is what a step or a question gives the handler.
type Result struct {
	Value   json.RawMessage `msgpack:"value,omitempty"   json:"value,omitempty"`
	Failure *Failure        `msgpack:"failure,omitempty" json:"failure,omitempty"`
}

// A Failure is an error in a form that can be stored.
type Failure struct {
	Code    FailureCode `msgpack:"code,omitempty" json:"code,omitempty"`
	Message string      `msgpack:"message"        json:"message"`
}

// Error returns the message.
func (f *Failure) Error() string { return f.Message }

// A FailureCode tells the runtime's failures apart. It is empty for a step's own error.
type FailureCode string

// The failures that the runtime reports to a handler.
const (
	FailUnsupported FailureCode = "unsupported" // the client lacks a capability
	FailRefused     FailureCode = "refused"     // the client answered with an error
	FailInvalid     FailureCode = "invalid"     // the question is malformed, or its answers kept being so
	FailTimeout     FailureCode = "timeout"
	FailCancelled   FailureCode = "cancelled"
	FailLimit       FailureCode = "limit"
	FailUnavailable FailureCode = "unavailable"
	FailUnknown     FailureCode = "unknown" // it may or may not have had its effect
	FailNotFound    FailureCode = "not_found"
	FailWithdrawn   FailureCode = "withdrawn" // nobody waits for the answer any more
)

func (*StepStarted) event()  {}
func (*StepFinished) event() {}
