package runner

import (
	"cmp"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// childProgressBacklog bounds the progress of a nested call that waits for a
// slow callback. Past it the oldest is dropped.
const childProgressBacklog = 256

// A request is a frame that waits for its reply.
type request struct {
	frame wire.Frame
	// news is signalled after a change to what follows, and when the attempt stops.
	news chan struct{}

	// These are under the run's lock.
	reply         *wire.Reply
	wantsProgress bool
	progress      []*wire.Progress
}

// deliver needs the run's lock.
func (q *request) deliver(body wire.Body) {
	switch body := body.(type) {
	case *wire.Reply:
		q.reply = cmp.Or(q.reply, body) // a later one is a second owner's copy
	case *wire.Progress:
		if q.wantsProgress {
			q.progress = append(q.progress[max(len(q.progress)+1-childProgressBacklog, 0):], body)
		}
	}
}

func (q *request) signal() {
	select {
	case q.news <- struct{}{}:
	default:
	}
}

// open sends a request, which stays open for a new owner until it is closed.
func (r *Run) open(frame wire.Frame, wantProgress bool) (*request, error) {
	if _, asks := frame.Body.(wire.Request); asks && frame.Format() > max(r.Start.Format, 1) {
		r.finish(&wire.Return{Error: mcp.Errorf(mcp.CodeUnavailable,
			"%s needs store format %d, which the node that has the call is too old to read: upgrade every node, and try again",
			r.Start.Target.Name, frame.Format())})
	}
	q := &request{news: make(chan struct{}, 1), wantsProgress: wantProgress}
	r.mu.Lock()
	if r.stopped {
		r.mu.Unlock()
		return nil, ErrStopped
	}
	if r.requests == nil {
		r.requests = map[uint64]*request{}
	}
	if step, isStep := frame.Body.(*wire.Step); isStep && frame.Format() == events.Format && frame.Order != wire.Ambiguous && !step.AtMostOnce {
		step.Begun = !r.permit.IsZero() && time.Now().Before(r.permit) && r.ctx.Err() == nil
	}
	r.permit = time.Time{}
	r.lastID++
	frame.Call, frame.Attempt, frame.ID = r.Call, r.Attempt, r.lastID
	q.frame, r.requests[frame.ID] = frame, q
	r.mu.Unlock()
	r.link.Send(frame)
	return q, nil
}

// Permit takes the owner's permit for a step, which ends ms after from, unless another request is open by now.
func (r *Run) Permit(from time.Time, ms int64) {
	if ms <= 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.requests) == 0 {
		r.permit = from.Add(time.Duration(ms) * time.Millisecond)
	}
}

func (r *Run) close(q *request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.requests, q.frame.ID)
}

// await does not watch the run's context: the owner replies to every request
// of a cancelled call, and so decides alone whether an answer came in time.
func (r *Run) await(q *request, onProgress func(*wire.Progress)) (*wire.Reply, error) {
	for {
		<-q.news
		r.mu.Lock()
		reply, progress, stopped := q.reply, q.progress, r.stopped
		q.progress = nil
		r.mu.Unlock()
		for _, p := range progress {
			onProgress(p)
		}
		switch {
		case reply != nil:
			return reply, nil
		case stopped:
			return nil, ErrStopped
		}
	}
}

// exchange sends a request and returns its reply. Progress may be nil.
func (r *Run) exchange(frame wire.Frame, progress func(*wire.Progress)) (*wire.Reply, error) {
	if request, ok := frame.Body.(wire.Request); ok && request.Kind().Waits() {
		r.slot.leave()
		defer r.slot.retake(r.ctx.Done())
	}
	r.labels.remove()
	q, err := r.open(frame, progress != nil)
	if err != nil {
		return nil, err
	}
	defer r.close(q)
	defer r.labels.apply() // before the request closes: see Run.probe
	return r.await(q, progress)
}
