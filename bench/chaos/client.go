package main

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/callstead/callstead/bench/chaos/check"
)

const (
	// patience is how long a client waits on one request before it tries another
	// node. Only one without a key or a task waits for ever: hanging up would cancel
	// its call, or could lose a detached call's result after that has been written.
	patience = 3 * time.Second
	// retryPause is between the tries of a request, and the polls of a task.
	retryPause = 50 * time.Millisecond
	// failurePause follows a call without a result, or a cluster that refuses calls would be flooded with them.
	failurePause = 250 * time.Millisecond
	// answerWithin is how long a question stays open for a client that has left.
	answerWithin = 300 * time.Millisecond
)

// A client makes one call after another, as one caller.
type client struct {
	nodes    []string
	caller   int
	rng      *rand.Rand
	programs []uint32
	detaches bool   // the server has a detached tool
	session  string // legacy; kept through every fault, as real clients do
}

// drawCall returns the client's next call. Most of them run generated programs.
func (c *client) drawCall(id string) check.Call {
	styles := []check.Style{check.Legacy, check.Legacy, check.State, check.Keyed, check.Task}
	call := check.Call{ID: id, Style: styles[c.rng.IntN(len(styles))]}
	switch kind := c.rng.IntN(16); {
	case kind < 2:
		// Past a quarter of a second even a plain legacy call becomes resumable.
		call.Tool, call.Delay = check.Notify, time.Duration(c.rng.IntN(350))*time.Millisecond
	case kind < 6:
		call.Tool, call.N, call.Delay = check.Order, 1+c.rng.IntN(6), time.Duration(c.rng.IntN(60))*time.Millisecond
		call.Quantity, call.Confirm = 1+c.rng.IntN(10), c.rng.IntN(10) > 0
	default:
		call.Tool, call.Program = []string{check.Generated, check.GeneratedOnWorker}[kind%2], c.programs[c.rng.IntN(len(c.programs))]
		if c.rng.IntN(4) == 0 {
			call.Leaves, call.Style = true, []check.Style{check.State, check.State, check.State, check.Task}[c.rng.IntN(4)]
		} else if c.rng.IntN(4) == 0 && c.detaches {
			call.Tool, call.Style = check.GeneratedDetached, check.Repeat
		}
	}
	return call
}

func (c *client) callOnce(ctx context.Context, r *recorder, call check.Call) {
	// Drawn before the call, so that what befalls it cannot change later calls.
	q := quirks{thinking: time.Duration(c.rng.IntN(100)) * time.Millisecond, trespass: c.rng.IntN(10) == 0, repeat: c.rng.IntN(5) == 0}
	r.record(ctx, call, func(ctx context.Context, t *transcript) {
		conversation := conversation{client: c, transcript: t, quirks: q}
		if call.Style == check.Legacy {
			conversation.legacy(ctx)
		} else {
			conversation.modern(ctx)
		}
		if !t.has(check.Result) {
			pause(ctx, failurePause)
		}
	})
}

type quirks struct {
	thinking time.Duration // before each answer
	trespass bool          // another caller tries the handle
	repeat   bool          // the last modern request is sent once more, or the call is repeated after a pending reply
}

// A conversation is one call from the client's side.
type conversation struct {
	*client
	*transcript
	quirks
	// pending is the handle of a pending reply, with which the client waits.
	pending string
}

// unrecorded returns a conversation for the run's own requests, which are no part of the evidence.
func unrecorded(url string) *conversation {
	return &conversation{client: &client{nodes: []string{url}}, transcript: &transcript{Call: check.Call{ID: "chaos"}}}
}

func (c *conversation) toolCall(meta object) object {
	arguments := object{"id": c.ID, "delay_ms": c.Delay.Milliseconds()}
	if c.Tool == check.Order {
		arguments["n"] = c.N
	} else if c.IsGenerated() {
		arguments = object{"id": c.ID, "program": c.Program}
	}
	if c.Leaves {
		arguments["answer_ms"] = answerWithin.Milliseconds()
	}
	meta["progressToken"] = c.ID
	return object{"name": c.Tool, "arguments": arguments, "_meta": meta}
}

func (c *conversation) sawProgress(m message) {
	if m.Params.Message != "" { // the node's own word on an approval, which comes or not as the timing has it
		return
	}
	e := m.origin
	e.Kind, e.For, e.Progress = check.Progress, m.Params.ProgressToken, int(m.Params.Progress)
	c.note(e)
}

// sawOutcome notes the result or the error that response m ends the call with.
func (c *conversation) sawOutcome(m message, r *result, failure *refusal) {
	e := m.origin
	e.For = strings.Trim(string(m.ID), `"`)
	if failure != nil {
		e.Kind, e.Code, e.Text = check.Error, failure.Code, failure.Message
	} else {
		e.Kind = check.Result
		for _, block := range r.Content {
			e.Text += block.Text
		}
	}
	c.note(e)
}

// sawQuestion notes a question, and returns its field.
func (c *conversation) sawQuestion(m message, question params) string {
	e := m.origin
	e.Kind, e.Text = check.Question, strings.Join(slices.Sorted(maps.Keys(question.RequestedSchema.Properties)), ",")
	c.note(e)
	return e.Text
}

func (c *conversation) answer(ctx context.Context, field string) object {
	pause(ctx, c.thinking)
	c.note(check.Event{Kind: check.Answer, Text: field})
	if c.IsGenerated() {
		return object{"action": "accept", "content": object{field: c.ID + "/" + field}}
	} else if field == check.Quantity {
		return object{"action": "accept", "content": object{field: c.Quantity}}
	}
	return object{"action": "accept", "content": object{field: c.Confirm}}
}

// retryAfter grows slowly while the call stands still, so that a long outage is not spent on polls.
func (c *conversation) retryAfter() time.Duration {
	return min(retryPause+c.stillFor()/16, 10*retryPause)
}

// recoverFrom notes why a request brought no response, and reports whether the
// client should try again.
func (c *conversation) recoverFrom(ctx context.Context, err error, canRetry bool) bool {
	if r, ok := final(err); ok {
		c.sawOutcome(message{}, nil, r)
		return false
	}
	c.note(check.Event{Kind: check.Break, Text: fmt.Sprint(err)})
	pause(ctx, c.retryAfter())
	return canRetry && ctx.Err() == nil
}

// tryAsAnother sends a request that holds this call's handle as another caller,
// once, and notes whatever of the call comes back.
func (c *conversation) tryAsAnother(ctx context.Context, r request) {
	if !c.trespass {
		return
	}
	c.trespass = false
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r.caller++
	e := check.Event{Kind: check.Trespass}
	_, _ = r.send(ctx, func(m message) { // any error will do
		if m.Result != nil && !m.Result.findsNoCall() || m.Method != "" {
			e.Text = fmt.Sprintf("%s %+v", m.Method, m.Result)
		}
	})
	c.note(e)
}
