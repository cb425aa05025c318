package sim

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/question"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// A tool is a deterministic handler: stages in turn, each of branches in
// parallel, each of operations in turn.
type tool struct {
	name                    string
	replayable, local, task bool
	durable                 bool
	timeout                 time.Duration
	stages                  [][][]operation
	// current says that its host is of format 2, and so states the order of requests, answers probes and has undos.
	current bool
}

// An operation is the frame that a handler sends, and for a step how long that takes.
type operation struct {
	body  wire.Body
	takes time.Duration
	order wire.Order
}

func (w *world) newTool(depth int) *tool {
	t := &tool{name: w.unique("tool"), replayable: !w.oneIn(3), local: w.oneIn(2), task: w.oneIn(5), current: !w.oneIn(3)}
	if w.oneIn(8) {
		t.timeout = w.upTo(10 * time.Second)
	}
	t.durable = t.replayable && !w.oneIn(4)
	w.tools[t.name] = t
	counts := map[string]int{}
	next := func(name string) int { counts[name]++; return counts[name] - 1 }
	for range 1 + w.rng.IntN(4-depth) {
		stage := make([][]operation, pick(w, []int{1, 1, 2, 3}))
		for branch := range stage {
			for range 1 + w.rng.IntN(3) {
				op := w.newOperation(branch, depth, next)
				if t.current && w.oneIn(10) {
					op = operation{body: &wire.Undo{Name: w.unique("undo")}}
				}
				if _, isRequest := op.body.(wire.Request); isRequest && t.current && t.replayable {
					op.order = []wire.Order{wire.InTurn, wire.AnyOrder}[min(len(stage)-1, 1)]
				}
				if sleep, ok := op.body.(*wire.Sleep); ok {
					sleep.MatchN = next(sleep.Match(op.order))
				}
				stage[branch] = append(stage[branch], op)
			}
		}
		t.stages = append(t.stages, stage)
	}
	return t
}

// A branch uses the same few names again and again, as a loop would.
func (w *world) newOperation(branch, depth int, next func(name string) int) operation {
	long := w.upTo(pick(w, []time.Duration{5 * ms, 100 * ms, 2 * time.Second}))
	switch kind := w.rng.IntN(12); {
	case kind < 2:
		return operation{body: &wire.Progress{Value: float64(next("progress"))}}
	case kind < 4:
		return operation{body: &wire.Log{Position: uint64(next("log") + 1), Level: mcp.LevelInfo, Data: []byte(`"line"`)}}
	case kind < 6:
		topic := fmt.Sprint("topic", branch, w.rng.IntN(2))
		q := wire.Question{Method: question.Roots, Params: fmt.Appendf(nil, `{"topic":%q}`, topic), N: next(topic)}
		return operation{body: &wire.Ask{Questions: []wire.Question{q}}}
	case kind == 6:
		return operation{body: &wire.Sleep{N: next("sleep"), MS: 2 * long.Milliseconds()}}
	case kind == 7 && depth < 2:
		return operation{body: &wire.Invoke{Tool: w.newTool(depth + 1).name}}
	}
	name := fmt.Sprint("step", branch)
	return operation{body: &wire.Step{Name: name, N: next(name), AtMostOnce: w.oneIn(5)}, takes: long}
}

func (t *tool) started(call string, now events.Time) *events.Started {
	s := &events.Started{Call: call, Target: events.Target{Kind: events.Tool, Name: t.name}, Caller: ann, Replayable: t.replayable}
	s.Request.Client.Can = mcp.CanListRoots
	if t.timeout > 0 {
		s.Deadline = now.Add(t.timeout)
	}
	return s
}

// A run is one attempt on its host.
type run struct {
	w             *world
	host          *process
	owner         *owner
	tool          *tool
	number, epoch int

	stopped  bool
	failure  *events.Failure
	lastID   uint64
	open     map[uint64]*request
	returned *wire.Return
	// working counts the branches that are between two operations.
	working int
	undos   []*wire.Undo
	// permit is until when the next request may be a step that has begun.
	permit events.Time
}

func (r *run) permitUntil(end events.Time) {
	if r.tool.current && len(r.open) == 0 {
		r.permit = end
	}
}

type request struct {
	frame wire.Frame
	// replied is nil once it has been called.
	replied func(*wire.Reply)
}

func (q *request) take(reply *wire.Reply) {
	if replied := q.replied; replied != nil {
		q.replied = nil
		replied(reply)
	}
}

// toHost gives an owner's frame to the process that runs, or should run, the handler.
func (w *world) toHost(host *process, from *owner, frame wire.Frame) {
	w.took(host)
	r := host.runs[frame.Call]
	answer := func(body wire.Body) {
		w.send(host, from.node, func() { from.fromHandler(wire.Frame{Attempt: frame.Attempt, Body: body}) })
	}
	current := r != nil && r.number == frame.Attempt
	switch body := frame.Body.(type) {
	case *wire.Start:
		if host != from.node && (host.draining || (r != nil && r.epoch > body.Epoch)) {
			answer(&wire.Refuse{})
			return
		}
		if r != nil {
			r.stop()
		}
		r = &run{w: w, host: host, owner: from, tool: w.tools[body.Target.Name], number: frame.Attempt, epoch: body.Epoch, open: map[uint64]*request{}}
		host.runs[frame.Call] = r
		w.checkRun(r)
		r.permitUntil(body.PermitEnds)
		r.stage(0)
	case *wire.Attach:
		if !current || r.owner.node == host {
			answer(&wire.Gone{})
		} else if body.Epoch >= r.epoch {
			r.owner, r.epoch = from, body.Epoch
			r.sendAgain()
		}
	case *wire.Probe:
		if current {
			answer(&wire.Idle{Probe: body.Number, Working: r.working > 0})
		}
	case *wire.Stop:
		if current && r.owner.node == from.node {
			r.stop()
		}
	case *wire.Reply:
		if current && r.owner.node == from.node && r.open[frame.ID] != nil {
			r.open[frame.ID].take(body)
		}
	}
}

func (r *run) stop() {
	r.stopped = true
	delete(r.host.runs, r.owner.call)
}

func (r *run) send(frame wire.Frame) {
	if o := r.owner; !r.stopped {
		frame.Call, frame.Attempt = o.call, r.number
		r.w.send(r.host, o.node, func() { o.fromHandler(frame) })
	}
}

func (r *run) sendAgain() {
	if r.returned != nil {
		r.send(wire.Frame{Body: r.returned})
	}
	for _, id := range slices.Sorted(maps.Keys(r.open)) {
		r.send(r.open[id].frame)
	}
}

func (r *run) request(op operation, replied func(reply *wire.Reply, closeRequest func())) {
	r.lastID++
	id := r.lastID
	r.permit = 0
	r.open[id] = &request{wire.Frame{ID: id, Order: op.order, Body: op.body}, func(reply *wire.Reply) { replied(reply, func() { delete(r.open, id) }) }}
	r.send(r.open[id].frame)
}

func (r *run) stage(i int) {
	if i == len(r.tool.stages) || r.failure != nil {
		r.conclude(&wire.Return{Result: json.RawMessage(strconv.Quote(r.w.unique("result"))), IsError: r.failure != nil})
		return
	}
	left := len(r.tool.stages[i])
	for _, branch := range r.tool.stages[i] {
		r.branch(branch, func() {
			left--
			if left == 0 {
				r.stage(i + 1)
			}
		})
	}
}

func (r *run) conclude(result *wire.Return) {
	if len(r.undos) == 0 {
		r.undoThenReturn(result)
		return
	}
	r.request(operation{body: (*wire.Conclude)(result)}, func(_ *wire.Reply, closeRequest func()) {
		closeRequest()
		r.undoThenReturn(result)
	})
}

func (r *run) undoThenReturn(result *wire.Return) {
	if len(r.undos) == 0 {
		r.returned = result
		r.send(wire.Frame{Body: result})
		return
	}
	last := &wire.Step{Name: r.undos[len(r.undos)-1].Name, Undo: true}
	r.undos = r.undos[:len(r.undos)-1]
	r.step(operation{body: last, takes: r.w.upTo(300 * ms)}, func(_ *wire.Reply, closeRequest func()) {
		closeRequest()
		r.undoThenReturn(result)
	})
}

// branch carries operations out until one fails.
func (r *run) branch(operations []operation, done func()) {
	if len(operations) == 0 {
		done()
		return
	}
	w, call := r.w, r.owner.call
	next := func(result events.Result) {
		if result.Failure != nil {
			r.failure = result.Failure
			done()
			return
		}
		r.working++
		w.on(r.host, w.upTo(3*ms), func() {
			r.working--
			r.branch(operations[1:], done)
		})
	}
	recorded := func(id events.StepID) func(*wire.Reply, func()) {
		return func(reply *wire.Reply, closeRequest func()) {
			closeRequest()
			result := events.Result{Value: reply.Value, Failure: reply.Failure}
			w.checkResult(call, id, result)
			next(result)
		}
	}
	op := operations[0]
	switch body := op.body.(type) {
	case *wire.Undo:
		r.request(op, func(_ *wire.Reply, closeRequest func()) {
			closeRequest()
			r.undos = append(r.undos, body)
			next(events.Result{})
		})
	case *wire.Sleep:
		r.request(op, recorded(events.StepID{Kind: "sleep", N: body.N}))
	case *wire.Invoke:
		r.request(op, recorded(events.StepID{Kind: "call", Name: body.Tool}))
	case *wire.Step:
		id := events.StepID{Name: body.Name, N: body.N}
		r.step(op, recorded(id))
	case *wire.Ask:
		r.request(op, func(reply *wire.Reply, closeRequest func()) {
			closeRequest()
			result := events.Result{Failure: reply.Failure}
			if reply.Failure == nil {
				result = reply.Answers[0]
				w.checkAnswer(call, body.Questions[0], result)
			}
			next(result)
		})
	default:
		r.send(wire.Frame{Body: body})
		next(events.Result{})
	}
}

// step gives every run of a step a value of its own, so that the checker can tell them apart.
func (r *run) step(op operation, ended func(*wire.Reply, func())) {
	w, cameAt, step := r.w, r.w.now, op.body.(*wire.Step)
	begun := w.now < r.permit && !step.AtMostOnce && !step.Undo && !r.stopped
	if begun {
		w.reached["permit"]++
		op.body = &wire.Step{Name: step.Name, N: step.N, Begun: true}
	}
	r.request(op, func(reply *wire.Reply, closeStep func()) {
		if !reply.Run {
			ended(reply, closeStep)
			return
		}
		w.checkStepRuns(r.owner.call, step, cameAt)
		value := json.RawMessage(strconv.Quote(w.unique("value")))
		w.on(r.host, op.takes, func() {
			op.body = &wire.Record{Name: step.Name, N: step.N, Undo: step.Undo, Value: value}
			sentAt := w.now
			r.request(op, func(verdict *wire.Reply, closeRecord func()) {
				closeRecord()
				closeStep()
				r.permitUntil(sentAt.Add(time.Duration(verdict.PermitMS) * time.Millisecond))
				ended(&wire.Reply{Value: value, Failure: verdict.Failure}, closeStep)
			})
		})
	})
	if begun {
		r.open[r.lastID].take(&wire.Reply{Run: true})
	}
}
