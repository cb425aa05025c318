package wire

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/encoding/rawjson"
)

// A Request is anything that a handler asks of its call. It stays open until
// its [Reply] comes. It names its own occurrence, so sending it again, to the
// same owner or a new one, changes nothing.
type Request interface {
	Body
	Kind() Kind
}

// A Kind says who settles a request. It is the Kind of the request's events.StepID.
type Kind string

// The kinds of request.
const (
	KindStep     Kind = ""
	KindSleep    Kind = "sleep"
	KindCall     Kind = "call"
	KindQuestion Kind = "question"
	KindTask     Kind = "task"
	KindSession  Kind = "session"
	KindRace     Kind = "race"
	KindUndo     Kind = "undo"
	KindConclude Kind = "conclude"
)

// Waits reports whether a request of this kind may take long. The handler holds no slot meanwhile.
func (k Kind) Waits() bool {
	switch k {
	case KindStep, KindTask, KindSignal, KindSession, KindRace, KindUndo, KindConclude, KindTrial:
		return false
	}
	return true
}

// Format returns the oldest format in which a node can carry a request out.
func (f *Frame) Format() int {
	switch f.Body.(type) {
	case *Step, *Sleep, *Invoke, *Ask, *Task, *Session:
		if f.Branch == "" {
			return 1
		}
	}
	return 2
}

// An Order says how far a replay repeats the place of a request among the others of its branch.
type Order uint8

const (
	// Unstated is what a worker of format 1 says, and any worker for a handler that is never replayed.
	Unstated Order = iota
	// InTurn comes from the branch's own thread of control, which a replay takes through the same requests.
	InTurn
	// AnyOrder comes from another thread, or is named by an item.
	AnyOrder
	// Ambiguous was made while another request of the same identity was open.
	Ambiguous
)

// Step asks whether to run a step. If the reply says so, a [Record] follows.
type Step struct {
	Name       string `msgpack:"name"`
	N          int    `msgpack:"n,omitempty"`
	AtMostOnce bool   `msgpack:"at_most_once,omitempty"`
	// Undo says that the step is the [Undo] of that name and number.
	Undo bool `msgpack:"undo,omitempty"`
	// Begun says that the step runs already, by a permit, and needs no reply.
	Begun bool `msgpack:"begun,omitempty"`
}

// StepKey returns the idempotency key of a request, which is the same in every attempt and no other request's.
func StepKey(call, nonce string, id events.StepID) string {
	if nonce != "" {
		call += "." + nonce
	}
	return call + "/" + id.String()
}

// StepID returns the id of a step, or of the undo that it runs.
func StepID(branch, name string, n int, undo bool) events.StepID {
	id := events.StepID{Branch: branch, Name: name, N: n}
	if undo {
		id.Kind = string(KindUndo)
	}
	return id
}

// Ask puts questions to the client in one round. The reply comes once all are closed.
type Ask struct {
	Questions []Question `msgpack:"questions"`
}

// A Question is a request to the client, in the form of the newest protocol version.
type Question struct {
	// Key is the fixed key that the author chose, if any.
	Key    string          `msgpack:"key,omitempty"`
	Method string          `msgpack:"method"`
	Params json.RawMessage `msgpack:"params"`
	// N counts the earlier questions of this attempt with the same key, method and params.
	N         int   `msgpack:"n,omitempty"`
	TimeoutMS int64 `msgpack:"timeout_ms,omitempty"`
	// ModelMayAnswer lets the client's model answer a form in place of a person.
	ModelMayAnswer bool `msgpack:"model_may_answer,omitempty"`
	// State makes a URL question wait for a browser that comes back with it. It
	// is the call's id, a dot, and a random secret.
	State string `msgpack:"state,omitempty"`
}

// Sleep waits durably.
type Sleep struct {
	// N counts all earlier sleeps of the branch.
	N  int   `msgpack:"n,omitempty"`
	MS int64 `msgpack:"ms"`
	// MatchN counts those with the same [Sleep.Match].
	MatchN int `msgpack:"match_n,omitempty"`
}

// Match returns what a replay knows a sleep by. Sleeps that come in turn are all
// alike, so their lengths may vary from run to run. Others have only their length.
func (s *Sleep) Match(order Order) string {
	if order == Unstated || order == InTurn {
		return "in turn"
	}
	return strconv.FormatInt(s.MS, 10) + " ms"
}

// Invoke calls another tool. The reply's Value is its result object. A call
// that ended without one of its own has a Failure, and perhaps a partial result.
type Invoke struct {
	Tool string `msgpack:"tool"`
	// N counts the earlier calls of that tool in the branch, and MatchN those with the same [Invoke.Match].
	N         int             `msgpack:"n,omitempty"`
	MatchN    int             `msgpack:"match_n,omitempty"`
	Item      string          `msgpack:"item,omitempty"`
	Args      json.RawMessage `msgpack:"args,omitempty"`
	Meta      json.RawMessage `msgpack:"meta,omitempty"`
	TimeoutMS int64           `msgpack:"timeout_ms,omitempty"`
	// Describe asks for the tool's definition in place of a call.
	Describe bool `msgpack:"describe,omitempty"`
	// Progress says that the handler acts on the call's progress, and so must be running when there is some.
	Progress bool `msgpack:"progress,omitempty"`
}

// Match returns what a replay knows a nested call by: its tool, its item and the value of its arguments.
func (i *Invoke) Match() string {
	args := []byte("{}")
	if !rawjson.Absent(i.Args) {
		args = rawjson.Canonical(i.Args)
	}
	head := strconv.Quote(i.Tool) + strconv.Quote(i.Item) + strconv.FormatBool(i.Describe)
	sum := sha256.Sum256(append([]byte(head), args...))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// Task turns the call into a task, if its client can take one.
type Task struct{}

// Session reads a key of the session's state bag, or writes it.
type Session struct {
	Key   string          `msgpack:"key"`
	Set   bool            `msgpack:"set,omitempty"`
	Value json.RawMessage `msgpack:"value,omitempty"`
}

// Race says that one branch of a race has returned. The reply's Value is the
// winner's name. Every branch sends one, under the race's own branch and number.
type Race struct {
	N        int      `msgpack:"n,omitempty"`
	Branches []string `msgpack:"branches"`
	Returned string   `msgpack:"returned"`
}

// Undo says that the handler has a step to run unless the call succeeds.
type Undo struct {
	Name string `msgpack:"name"`
	N    int    `msgpack:"n,omitempty"`
}

// Conclude takes the place of [Return] for a handler with undos. If the call has
// succeeded, [Stop] follows. If not, the reply says to run the undos and then return.
type Conclude Return

var escapeBranch = strings.NewReplacer("%", "%25", "/", "%2F", "#", "%23")

// BranchPath returns the path of a branch that parent starts. N counts the earlier ones of that name.
func BranchPath(parent, name string, n int) string {
	return strings.TrimPrefix(parent+"/", "/") + escapeBranch.Replace(name) + "#" + strconv.Itoa(n)
}

// RacePath returns the path under which the branches of a parent's nth race lie.
func RacePath(parent string, n int) string {
	return strings.TrimPrefix(parent+"/", "/") + raceMark + strconv.Itoa(n)
}

// raceMark cannot occur in the name of a branch, where "#" is escaped.
const raceMark = "#race"

// InRace reports whether a path is that of a branch of a race, or of one below it.
func InRace(path string) bool { return strings.Contains(path, raceMark) }

// Kind implements [Request].
func (*Step) Kind() Kind { return KindStep }

// Kind implements [Request].
func (*Ask) Kind() Kind { return KindQuestion }

// Kind implements [Request].
func (*Sleep) Kind() Kind { return KindSleep }

// Kind implements [Request].
func (*Invoke) Kind() Kind { return KindCall }

// Kind implements [Request].
func (*Task) Kind() Kind { return KindTask }

// Kind implements [Request].
func (*Session) Kind() Kind { return KindSession }

// Kind implements [Request].
func (*Race) Kind() Kind { return KindRace }

// Kind implements [Request].
func (*Undo) Kind() Kind { return KindUndo }

// Kind implements [Request].
func (*Conclude) Kind() Kind { return KindConclude }

func (*Step) frame()     {}
func (*Ask) frame()      {}
func (*Sleep) frame()    {}
func (*Invoke) frame()   {}
func (*Task) frame()     {}
func (*Session) frame()  {}
func (*Race) frame()     {}
func (*Undo) frame()     {}
func (*Conclude) frame() {}
