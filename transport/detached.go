package transport

import (
	"math"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/engine/core"
	"github.com/callstead/callstead/internal/engine/handle"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// A detachment is a request's view of a detached call. It stands between the relay
// and the era: it keeps back the questions that the client cannot show, and ends a
// request that has waited long enough with a pending reply, which the era sends as
// it would any result. Nothing that happens to the request cancels the call.
type detachment struct {
	// era is the request's own, and r its relay. Both are set by attend.
	era
	r *relay

	handle.Detached
	// shows is what the client itself can do. The call is told of links too.
	shows mcp.Capabilities
	// began is when the request came, or 0 if it goes on with an earlier one's stream.
	began events.Time
	// askedBefore is the Seq of the last question that this stream carried before it was resumed.
	askedBefore uint64

	// wake receives a value at replyBy, and when there is a new hint.
	wake    chan struct{}
	replyBy time.Time
	timer   *time.Timer

	// stored says that the call can be found again, and task that the era will answer with a task.
	stored, task bool
	progress     *events.Progressed
	questions    []*openQuestion
}

// detach makes the request one of a detached call, and adds to its listener what a link can do for the client.
func (x *exchange) detach(call handle.Detached, listener *wire.Listener) *detachment {
	x.detached = &detachment{Detached: call, shows: listener.Can, began: events.Now(), replyBy: time.Now().Add(x.cfg.ReplyWithin)}
	if call.Via == methodTaskResult {
		x.detached.replyBy = time.Now().Add(math.MaxInt64) // it waits for the outcome, unless it is hurried
	}
	if !call.NoLinks {
		listener.Can |= x.linkCapabilities()
	}
	return x.detached
}

// forHandle returns what a handle must hold for a later request to go on as this one, or nil if d is.
func (d *detachment) forHandle() *handle.Detached {
	if d == nil {
		return nil
	}
	return &d.Detached
}

// open attaches to the call that the request names, starts or repeats.
func (d *detachment) open(sys core.System, begin *core.Begin) (core.Stream, error) {
	begin.Attach.Command.Expose = true // a pending reply is a promise, so it waits until the call is stored
	if d.Via != "" {
		return sys.Attach(calls.Ref{Call: d.Join.Call}, begin.Attach), nil
	}
	stream, err := sys.Start(begin)
	d.Join = begin.Join
	return stream, err
}

// resume goes on with a legacy stream. A pending reply names the latest progress and
// every open question, so the call is asked for those too that the stream has carried.
func (d *detachment) resume(cursor *calls.Cursor) {
	d.stored, d.began, d.askedBefore, cursor.Asked = true, 0, cursor.Asked, 0
	cursor.Progressed = false
}

// attend takes the place of the relay's era until stop is called.
func (d *detachment) attend(r *relay) (stop func()) {
	d.r, d.era, r.era = r, r.era, d
	d.Join.Call, d.wake = r.stream.Ref().Call, make(chan struct{}, 1)
	d.timer = time.AfterFunc(time.Until(d.replyBy), func() { signal(d.wake) })
	stopListening := func() {}
	if r.session != nil {
		stopListening = r.sys.Listen(topicHinted+r.audience(), func([]byte) { signal(d.wake) })
	}
	return func() {
		d.timer.Stop()
		stopListening()
	}
}

// hurry leaves the call only a moment to end in, because the node or the connection is about to go.
func (d *detachment) hurry() {
	if time.Until(d.replyBy) > handOverAfter {
		d.replyBy = time.Now().Add(handOverAfter)
		d.timer.Reset(handOverAfter)
	}
}

func (d *detachment) observe(e events.Event) {
	switch body := e.Body.(type) {
	case *events.Exposed:
		d.stored = true
		// The call may have begun for a client that takes no tasks. This one has not been told of the wait tools.
		d.observe(events.Event{At: events.Now(), Body: &events.TaskBegan{}})
	case *events.TaskBegan:
		d.task = d.Via == "" && d.r.listener.Can.Has(mcp.CanPollTasks)
		if !d.task {
			return
		}
	case *events.Asked:
		if !d.opened(body, e.Seq) {
			return
		}
	case *events.Accepted:
		d.closed(body.Key)
	case *events.Answered:
		d.closed(body.Key)
	case *events.Cancelled:
		return // it is the call that was cancelled, and this request still wants its response
	}
	d.era.observe(e)
}

func (d *detachment) settle() bool {
	r := d.r
	switch {
	case r.ended, d.task:
	case d.abandoned():
		// The era ends a request that its client has cancelled with no response.
		d.era.observe(events.Event{Body: &events.Cancelled{By: events.ByClient}})
		r.finished = &events.Finished{Outcome: events.OutcomeCancelled}
	case r.finished != nil:
		d.conclude()
	case d.era.settle():
		return true
	case d.mustOffer() || !time.Now().Before(d.replyBy):
		return d.handOver()
	default:
		return false
	}
	return d.era.settle()
}

// abandoned reports whether a legacy client has cancelled the request or closed its
// session. Over HTTP it may leave the connection open, but it reads no response.
func (d *detachment) abandoned() bool {
	r := d.r
	if r.session == nil || r.onSocket {
		return false
	}
	at := r.hintedAt(hintAbandoned, string(r.msg.ID))
	return r.sessionClosed || at != 0 && at >= d.began
}

// conclude gives the relay the outcome as the request should hear of it.
func (d *detachment) conclude() {
	r := d.r
	switch finished := r.finished; {
	case d.Via == wire.ToolCancel && finished.Outcome != events.OutcomeCancelled:
		r.finished = &events.Finished{Result: tooLateToCancel(d.Tool, d.Join.Call)}
		return // the outcome is still to be fetched
	case d.Via == wire.ToolCancel:
		r.finished = &events.Finished{Result: wasCancelled(d.Tool)}
	case d.Via == wire.ToolWait && finished.Error != nil:
		r.finished = &events.Finished{Result: endedWithError(d.Tool, finished)}
	case d.Via == methodTaskResult && finished.Error == nil:
		r.finished = &events.Finished{Result: relateToTask(finished.Result, d.Join.Call)}
	}
	r.delivering = &d.Join
}

// handOver ends the request with a pending reply, which brings the client back to any node.
func (d *detachment) handOver() bool {
	if !d.stored {
		return false
	}
	if d.Via == methodTaskResult {
		if !d.era.handOver() {
			d.era.fail(errAskAgain)
		}
		return true
	}
	for _, q := range d.questions {
		if !q.offered {
			d.r.hint(hintOffered, aboutQuestion(d.Join.Call, q.Key))
		}
	}
	d.r.finished = &events.Finished{Result: d.pending()}
	return d.era.settle()
}

func (d *detachment) fail(err error) {
	switch {
	case calls.Is(err, calls.ErrNotFound) && d.Via == methodTaskResult:
		d.era.fail(errNoTask)
	case calls.Is(err, calls.ErrNotFound) && d.Via != "":
		d.r.finished = &events.Finished{Result: noSuchCall(d.Join.Call)}
		d.era.settle()
	case unavailable(err) && !calls.Is(err, calls.ErrReplaced) && d.handOver():
	default:
		d.era.fail(err)
	}
}

func (d *detachment) parting() calls.Parting { return calls.MayReturn }

// delivers says that the response tells the client how a call has ended. If that call is
// detached and the response reaches the client, a repeat no longer joins it.
func (x *exchange) delivers(state *calls.State) {
	if started := state.Started; started.Detached {
		x.delivering = &core.Join{Key: started.Fingerprint, Call: started.Call}
	}
}

// confirmation returns what an outlet calls once it has written, or failed to write, the outcome of a detached call.
func (x *exchange) confirmation(join core.Join) confirmation {
	// This is judged before the write, since a client may hang up as soon as it has read the response.
	// One that has closed its input is on its way out, and cannot be relied on to read.
	listening := x.ctx.Err() == nil && !isClosed(x.inputClosed)
	done := x.sys.Delivering(join)
	x.drain.enter() // so that a node which is shutting down waits for the store
	return func(written bool) {
		go func() {
			defer x.drain.leave()
			done(listening && written)
		}()
	}
}
