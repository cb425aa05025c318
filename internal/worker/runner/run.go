package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/internal/worker/spans"
	"github.com/callstead/callstead/mcp"
)

// ErrStopped ends the context of an attempt that no longer counts: it was
// suspended, handed over or replaced, or its handler has returned.
var ErrStopped = errors.New("this attempt was stopped, and can record nothing more")

// Cancelled is the cause of the context of a cancelled call.
type Cancelled events.Cancelled

func (c *Cancelled) Error() string {
	if c.Reason == "" {
		return "the call was cancelled"
	}
	return c.Reason
}

// Is makes a cancelled call's cause match the context's own error.
func (c *Cancelled) Is(target error) bool {
	if c.By == events.ByDeadline {
		return target == context.DeadlineExceeded
	}
	return target == context.Canceled
}

// A Link carries frames to the call's owner. Send may block, to slow down a
// handler that reports faster than its frames can be carried.
type Link interface{ Send(wire.Frame) }

// A Run is one attempt of a call, as its handler sees it. Its methods may be
// called from any goroutine. Those of its Branch make the handler's own requests.
type Run struct {
	Branch
	Call    string
	Attempt int
	Start   *wire.Start

	link     Link
	ctx      context.Context
	cancel   context.CancelCauseFunc
	listener atomic.Pointer[wire.Listener]
	span     spans.Span
	slot     slot
	labels   labels
	working  atomic.Pointer[func() bool]
	// steps counts those that are running.
	steps atomic.Int32

	// No link is ever used under mu: a local link may deliver before it returns.
	mu       sync.Mutex
	stopped  bool
	lastID   uint64
	requests map[uint64]*request
	counts   map[events.StepID]*occurrences
	undos    []undo
	// permit is until when the next request may be a step that does not wait for its reply.
	permit      time.Time
	cancelUndos context.CancelCauseFunc
	// returned is the last frame of an attempt that has ended by itself.
	returned wire.Body
	life     context.Context
	endLife  context.CancelFunc

	logMu    sync.Mutex
	position uint64
}

// NewRun prepares the attempt that frame, a [wire.Start], grants. Slots may be nil, for no bound.
func NewRun(ctx context.Context, frame wire.Frame, link Link, slots Slots) *Run {
	start := frame.Body.(*wire.Start)
	r := &Run{Call: frame.Call, Attempt: frame.Attempt, Start: start, link: link, slot: slot{of: slots}}
	r.Branch = Branch{run: r}
	if start.Replayable {
		r.labels = labelsOf(frame.Call)
	}
	ctx, r.span = spans.Attempt(ctx, frame.Call, frame.Attempt, start)
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	r.listener.Store(&start.Listener)
	if start.TimeoutMS > 0 {
		cause := &Cancelled{By: events.ByDeadline, Reason: "the call's deadline passed"}
		timed, release := context.WithTimeoutCause(r.ctx, time.Duration(start.TimeoutMS)*time.Millisecond, cause)
		cancel := r.cancel
		r.ctx, r.cancel = timed, func(cause error) { cancel(cause); release() }
	}
	return r
}

// Context ends when the call is cancelled, with a [*Cancelled] as its cause,
// or when the attempt is stopped, with [ErrStopped].
func (r *Run) Context() context.Context { return r.ctx }

// Listener describes whoever listens to the call now.
func (r *Run) Listener() *wire.Listener { return r.listener.Load() }

// place tells goroutines apart only where a replay depends on it.
func (r *Run) place() place {
	if !r.Start.Replayable {
		return place{root: true}
	}
	return here()
}

// Execute runs the handler and then any undos, and sends what the handler returned.
func (r *Run) Execute(handler Handler, log *slog.Logger) {
	var result *wire.Return
	defer func() {
		if result == nil { // a panic, or runtime.Goexit
			log.Error("a handler panicked", "call", r.Call, "name", r.Start.Target.Name,
				"panic", fmt.Sprint(recover()), "stack", string(debug.Stack()))
			result = &wire.Return{Error: mcp.Errorf(mcp.CodeInternalError,
				"%s %q failed unexpectedly; the server's log has the cause under call %s", r.Start.Target.Kind, r.Start.Target.Name, r.Call)}
		}
		r.conclude(result)
		r.labels.remove()
		counted := r.finish(result)
		r.span.EndFailed(counted && (result.IsError || result.Error != nil))
	}()
	if r.Start.TrialMS > 0 {
		r.standTrial()
	}
	r.labels.apply()
	asRoot(func() { result = handler(r) })
}

// finish ends the attempt with a result, and reports whether it was still running.
func (r *Run) finish(result wire.Body) bool {
	running := r.stop(result)
	if running {
		r.send(result)
	}
	return running
}

// Deliver takes a frame from the call's owner. It never blocks.
func (r *Run) Deliver(frame wire.Frame) {
	switch body := frame.Body.(type) {
	case *wire.Reply, *wire.Progress:
		r.mu.Lock()
		if q := r.requests[frame.ID]; q != nil {
			q.deliver(body)
			defer q.signal()
		}
		r.mu.Unlock()
	case *wire.Listener:
		r.listener.Store(body)
	case *wire.Probe:
		r.probe(body.Number)
	case *wire.Cancel:
		r.cancel((*Cancelled)(body))
	case *wire.Stop:
		r.stop(nil)
	}
}

// Unanswered returns the frames to send again when an owner attaches.
func (r *Run) Unanswered() []wire.Frame {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.returned != nil {
		return []wire.Frame{{Call: r.Call, Attempt: r.Attempt, Body: r.returned}}
	}
	var frames []wire.Frame
	for _, id := range slices.Sorted(maps.Keys(r.requests)) {
		frames = append(frames, r.requests[id].frame)
	}
	return frames
}

// stop ends the attempt, and reports whether it was still running. It gives up
// the slot at once, since a handler that ignores its context may never return.
func (r *Run) stop(result wire.Body) bool {
	r.mu.Lock()
	if r.stopped {
		r.mu.Unlock()
		return false
	}
	requests, cancelUndos := r.requests, r.cancelUndos
	r.stopped, r.returned, r.requests = true, result, nil
	if r.endLife != nil {
		r.endLife()
	}
	r.mu.Unlock()
	r.cancel(ErrStopped)
	if cancelUndos != nil {
		cancelUndos(ErrStopped)
	}
	r.slot.leave()
	for _, q := range requests {
		q.signal()
	}
	return true
}

func (r *Run) send(body wire.Body) {
	r.link.Send(wire.Frame{Call: r.Call, Attempt: r.Attempt, Body: body})
}
