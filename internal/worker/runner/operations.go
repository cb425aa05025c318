package runner

import (
	"crypto/sha256"
	"encoding/json"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/internal/worker/spans"
)

// The errors of these operations are [ErrStopped] or an [*events.Failure].

// Step returns the recorded result of the next step of that name, and runs do
// first if there is none. The key is the same for every run of that step.
func (b Branch) Step(name string, atMostOnce bool, do func(key string) events.Result) (json.RawMessage, error) {
	t := b.begin()
	defer t.end()
	step := &wire.Step{Name: b.named(name), AtMostOnce: atMostOnce}
	step.N = t.number(wire.KindStep, step.Name)
	return t.step(step, do)
}

func (t *turn) step(step *wire.Step, do func(key string) events.Result) (json.RawMessage, error) {
	r := t.run
	r.labels.remove() // what a step leaves running, such as a pool of connections, is not the handler's work
	// The request stays open while the step runs, so that a new owner knows of it.
	begin, err := r.open(t.frame(step), false)
	if err != nil {
		return nil, err
	}
	var permitMS int64
	var recordedAt time.Time
	defer func() {
		r.labels.apply()
		r.close(begin)
		r.Permit(recordedAt, permitMS)
	}()
	if !step.Begun {
		if reply, err := r.await(begin, nil); err != nil || !reply.Run {
			return value(reply, err)
		}
	}
	var result events.Result
	asStep(func() {
		r.steps.Add(1)
		defer r.steps.Add(-1)
		result = do(wire.StepKey(r.Call, r.Start.Nonce, wire.StepID(t.path, step.Name, step.N, step.Undo)))
	})
	record := &wire.Record{Name: step.Name, N: step.N, Undo: step.Undo, Value: result.Value, Failure: result.Failure}
	recordedAt = time.Now()
	reply, err := r.exchange(t.frame(record), nil)
	if _, err := value(reply, err); err != nil {
		return nil, err
	}
	permitMS = reply.PermitMS
	return value(&wire.Reply{Value: result.Value, Failure: result.Failure}, nil)
}

// Ask puts questions to the client in one round, and returns a result for each.
func (b Branch) Ask(questions []wire.Question) ([]events.Result, error) {
	t := b.begin()
	defer t.end()
	for i, q := range questions {
		params := sha256.Sum256(q.Params)
		questions[i].N = t.number(wire.KindQuestion, q.Method+string(params[:])+q.Key)
	}
	reply, err := b.run.exchange(t.frame(&wire.Ask{Questions: questions}), nil)
	if _, err := value(reply, err); err != nil {
		return nil, err
	}
	return reply.Answers, nil
}

// Sleep returns d after the first attempt came here.
func (b Branch) Sleep(d time.Duration) error {
	t := b.begin()
	defer t.end()
	sleep := &wire.Sleep{N: b.count(wire.KindSleep, ""), MS: Milliseconds(d)}
	// Sleeps of one length may overlap: they have no result that a replay could mix up.
	sleep.MatchN = b.count(wire.KindSleep, sleep.Match(t.order))
	_, err := t.request(sleep)
	return err
}

// Invoke calls another tool, or fetches its definition. With an error there
// may still be a partial result. Progress may be nil.
func (b Branch) Invoke(call wire.Invoke, progress func(*wire.Progress)) (json.RawMessage, error) {
	t := b.begin()
	defer t.end()
	call.Item, call.Progress, call.Meta = b.item, progress != nil, spans.Pass(b.run.ctx, call.Meta)
	call.N, call.MatchN = b.count(wire.KindCall, call.Tool), t.number(wire.KindCall, " "+call.Match())
	return value(b.run.exchange(t.frame(&call), progress))
}

// BeginTask turns the call into a task, if its client can take one.
func (r *Run) BeginTask() error {
	_, err := value(r.exchange(wire.Frame{Body: &wire.Task{}}, nil))
	return err
}

// Session reads or writes a key of the session's state bag. A key that is not
// there reads as nil. A call outside a session gets events.FailUnsupported.
func (r *Run) Session(op wire.Session) (json.RawMessage, error) {
	return value(r.exchange(wire.Frame{Body: &op}, nil))
}

// Milliseconds rounds d up, so that a short timeout does not become none.
func Milliseconds(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Millisecond) + 1
}
