package main

import (
	"cmp"
	"context"
	"maps"

	"github.com/callstead/callstead/bench/chaos/check"
)

const modernVersion = "2026-07-28"

// modern plays a call round by round, or as a task if the server makes it one.
func (c *conversation) modern(ctx context.Context) {
	if c.Style == check.Keyed || c.Style == check.Repeat {
		c.gotHandle()
	}
	var round object
	for {
		m, ok := c.ask(ctx, c.round(round))
		switch {
		case !ok:
			return
		case c.Leaves && (m.Result.ResultType == "task" || m.Result.ResultType == "input_required"):
			c.gotHandle()
			return
		case m.Result.ResultType == "task":
			c.gotHandle()
			c.poll(ctx, m.Result.TaskID)
			return
		case m.Result.Meta.Pending.Call != "":
			round = nil
			if !c.repeat {
				c.pending = m.Result.Meta.Pending.Call
			}
		case m.Result.ResultType != "input_required":
			c.sawOutcome(m, m.Result, m.Result.Meta.Error)
			if !c.repeat || !c.has(check.Handle) || c.Style == check.Repeat { // which would now start a new call
				return
			}
			c.repeat = false
		default:
			round = c.nextRound(ctx, m)
		}
	}
}

// nextRound answers what an input_required result asks, which may be nothing.
func (c *conversation) nextRound(ctx context.Context, m message) object {
	c.gotHandle()
	round, answers := object{"requestState": m.Result.RequestState}, object{}
	for key, question := range m.Result.InputRequests {
		field := c.sawQuestion(m, question.Params)
		c.tryAsAnother(ctx, c.round(round))
		answers[key] = c.answer(ctx, field)
	}
	if len(answers) > 0 {
		round["inputResponses"] = answers
	}
	return round
}

func (c *conversation) poll(ctx context.Context, task string) {
	answered := map[string]bool{}
	for ; ; pause(ctx, retryPause+c.retryAfter()) {
		get := c.modernRequest("tasks/get", task, object{"taskId": task, "_meta": c.meta()})
		c.tryAsAnother(ctx, get)
		m, ok := c.ask(ctx, get)
		if !ok {
			return
		}
		switch state := m.Result; {
		case state.Status == "completed" && state.Result != nil:
			c.sawOutcome(m, state.Result, nil)
			return
		case state.Status != "working" && state.Status != "input_required":
			c.sawOutcome(m, nil, cmp.Or(state.Error, &refusal{Message: "the task is " + state.Status}))
			return
		}
		for key, question := range m.Result.InputRequests {
			// A task may go on showing a question that has been answered.
			if field := c.sawQuestion(m, question.Params); !answered[key] {
				answered[key] = true
				update := object{"taskId": task, "inputResponses": object{key: c.answer(ctx, field)}, "_meta": c.meta()}
				if _, ok := c.ask(ctx, c.modernRequest("tasks/update", task, update)); !ok {
					return
				}
			}
		}
	}
}

// ask repeats a request until it has a result, for as long as there is a handle.
func (c *conversation) ask(ctx context.Context, r request) (message, bool) {
	for {
		m, err := c.try(ctx, r)
		if err == nil {
			return m, true
		}
		if !c.recoverFrom(ctx, err, c.has(check.Handle)) {
			return message{}, false
		}
	}
}

// try sends a request once. Anything after the response is noted too.
func (c *conversation) try(ctx context.Context, r request) (response message, err error) {
	if c.Style == check.Keyed || r.body["method"] != "tools/call" { // to leave any other request would cancel its call
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	r.number = c.nextRequest()
	var late []message
	_, err = r.send(ctx, func(m message) {
		switch {
		case response.Result != nil || response.Error != nil:
			late = append(late, m)
		case m.Method == "notifications/progress":
			c.sawProgress(m)
		case m.Result != nil || m.Error != nil:
			response = m
		}
	})
	switch {
	case len(late) > 0:
		return response, &refusal{Message: "a message followed the response: " + late[0].Method}
	case response.Error != nil:
		return response, response.Error
	case response.Result != nil:
		return response, nil
	}
	return response, cmp.Or(err, errNoResponse)
}

func (c *conversation) round(continuation object) request {
	tool, p := c.Tool, c.toolCall(c.meta())
	if c.pending != "" {
		tool = "callstead_wait"
		p["name"], p["arguments"] = tool, object{"call": c.pending}
	}
	maps.Copy(p, continuation)
	return c.modernRequest("tools/call", tool, p)
}

func (c *conversation) meta() object {
	capabilities := object{"elicitation": object{"form": object{}}}
	meta := object{"io.modelcontextprotocol/protocolVersion": modernVersion, "io.modelcontextprotocol/clientCapabilities": capabilities}
	switch c.Style {
	case check.Task:
		capabilities["extensions"] = object{"io.modelcontextprotocol/tasks": object{}}
	case check.Keyed:
		meta["callstead/idempotencyKey"] = c.ID
	}
	return meta
}

func (c *conversation) modernRequest(method, name string, p object) request {
	return request{
		nodes: c.nodes, caller: c.caller,
		header: map[string]string{"Mcp-Protocol-Version": modernVersion, "Mcp-Method": method, "Mcp-Name": name},
		body:   object{"id": c.ID, "method": method, "params": p},
	}
}
