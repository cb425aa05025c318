// Package check holds the evidence of a chaos run against Callstead's promises.
//
// It knows only what an outsider can: what each client saw, what the tools
// wrote to the ledger, and when the faults struck. It imports nothing of the
// runtime, and so cannot share a mistake with it.
//
// Each event notes the ledger's length, read
// after a message was received or before one was sent. That orders every line
// before or after the event.
package check

import "time"

// A Run is the transcripts and faults of one run. Times count from its start.
type Run struct {
	Seed     uint64    `json:"seed"`
	Began    time.Time `json:"began"`
	Graceful bool      `json:"graceful"` // every fault was a drain, which no durable call may notice
	Calls    []Call    `json:"calls"`
	Faults   []Fault   `json:"faults"`
}

// A Style is a kind of client, by the handle with which it comes back.
type Style string

// The styles.
const (
	Legacy Style = "legacy" // Last-Event-ID
	State  Style = "state"  // requestState
	Keyed  Style = "keyed"  // an idempotency key, and requestState
	Task   Style = "task"   // a task id
	Repeat Style = "repeat" // the same request again, which joins a detached call; or requestState, or callstead_wait
)

// The tools. The first two are the demo's, and the others run generated programs.
const (
	Order             = "order"
	Notify            = "notify"
	Generated         = "generated"
	GeneratedOnWorker = "generated_on_worker"
	GeneratedDetached = "generated_detached"
)

// The questions of order, by their field.
const (
	Quantity = "quantity"
	Confirm  = "confirm"
)

// A Call is one client's transcript of one call.
type Call struct {
	ID       string        `json:"id"` // the tool's argument, the progress token and the request id
	Tool     string        `json:"tool"`
	Style    Style         `json:"style"`
	N        int           `json:"n,omitempty"`
	Delay    time.Duration `json:"delay"`
	Quantity int           `json:"quantity,omitempty"`
	Confirm  bool          `json:"confirm,omitempty"`
	// Program is the seed of a generated handler, and Reference marks its fault-free run.
	Program   uint32 `json:"program,omitempty"`
	Reference bool   `json:"reference,omitempty"`
	// Leaves says that the client sends one request, and never comes back.
	Leaves bool    `json:"leaves,omitempty"`
	Events []Event `json:"events"`
}

// IsGenerated reports whether the call runs a generated program.
func (c Call) IsGenerated() bool {
	return c.Tool == Generated || c.Tool == GeneratedOnWorker || c.Tool == GeneratedDetached
}

// A Kind says what an event was.
type Kind string

// The kinds of event.
const (
	Start    Kind = "start"    // the first request is about to be sent
	Handle   Kind = "handle"   // from here on the client can come back
	Question Kind = "question" // Text is its field
	Answer   Kind = "answer"   // about to be sent; Text is its field
	Progress Kind = "progress"
	Result   Kind = "result"   // Text
	Error    Kind = "error"    // a final refusal: Code and Text
	Break    Kind = "break"    // a request broke, or was told to retry
	GaveUp   Kind = "gave up"  // nothing has moved for too long
	Quit     Kind = "quit"     // the run was interrupted, and then fails whatever the checker finds
	Trespass Kind = "trespass" // another caller tried the handle; Text is what it got, if anything
)

// An Event is something a client did or saw.
type Event struct {
	Kind     Kind          `json:"kind"`
	At       time.Duration `json:"at"`
	Ledger   int64         `json:"ledger"`
	Request  int           `json:"request,omitempty"`  // which of the call's HTTP requests it came on
	Node     string        `json:"node,omitempty"`     // that served the request
	For      string        `json:"for,omitempty"`      // the id or token that the server addressed it to
	EventID  string        `json:"event_id,omitempty"` // on a legacy stream
	Progress int           `json:"progress,omitempty"`
	Code     int           `json:"code,omitempty"`
	Text     string        `json:"text,omitempty"`
}

// An Action is a kind of fault.
type Action string

// The actions.
const (
	Kill     Action = "kill"
	Freeze   Action = "freeze"
	Drain    Action = "drain"
	Cut      Action = "cut"
	Blackout Action = "blackout" // every process is killed, and then started again
	Busy     Action = "busy"     // every slot of every worker is taken
	Absent   Action = "absent"   // every worker is killed, and stays away for longer than a new call would wait
	Full     Action = "full"     // the store is over its limit
)

// A Fault is one action on one process.
type Fault struct {
	Action   Action        `json:"action"`
	Role     string        `json:"role"`
	Target   string        `json:"target"`
	PID      int           `json:"pid,omitempty"`
	Overlaps bool          `json:"overlaps,omitempty"` // other faults struck with it
	From     time.Duration `json:"from"`               // just before it struck
	Struck   time.Duration `json:"struck"`             // just after
	Until    time.Duration `json:"until"`              // the cluster was whole again
}

// first returns the earliest event of a kind, with that text unless it is empty.
func (c Call) first(kind Kind, text string) (Event, bool) {
	for _, e := range c.Events {
		if e.Kind == kind && (text == "" || e.Text == text) {
			return e, true
		}
	}
	return Event{}, false
}

func (c Call) has(kind Kind) bool {
	_, ok := c.first(kind, "")
	return ok
}
