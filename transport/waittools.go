package transport

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/encoding/rawjson"
	"github.com/callstead/callstead/internal/encoding/schema"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/engine/core"
	"github.com/callstead/callstead/internal/engine/handle"
	"github.com/callstead/callstead/internal/protocol/question"
	"github.com/callstead/callstead/internal/protocol/wire"
)

const (
	// leastLookup is the time that finding a call gets even under a shorter --reply-within, so that a wrong handle is told as such.
	leastLookup = time.Second
	// lookupPause is between the tries to find a call while the store is away.
	lookupPause = 250 * time.Millisecond
)

const callProperty = `"call":{"type":"string","description":"The handle of the call, exactly as the reply that told you to wait gave it."}`

// waitTools are the tools with which a client that takes no tasks comes back to a
// detached call. They declare no output schema, since a wait gives any tool's result.
var waitTools = []listed{
	{wire.ToolCancel, []byte(`{"name":"` + wire.ToolCancel + `","title":"Cancel a call",` +
		`"description":"Stop a tool call that is still running on this server. Use it only when the work is no longer wanted.",` +
		`"inputSchema":{"type":"object","properties":{` + callProperty + `},"required":["call"]},` +
		`"annotations":{"idempotentHint":true,"openWorldHint":false}}`)},
	{wire.ToolWait, []byte(`{"name":"` + wire.ToolWait + `","title":"Wait for a call",` +
		`"description":"Wait for a tool call that is still running on this server. Use it when a tool's reply tells you to. It returns that call's result, or tells you to wait again.",` +
		`"inputSchema":{"type":"object","properties":{` + callProperty + `,` +
		`"round":{"type":"integer","description":"The number that the last reply gave, if it gave one."},` +
		`"answer":{"type":"object","description":"Leave this out, unless the last reply says that you may answer the call's question. It then holds the fields of your answer."}},"required":["call"]},` +
		`"annotations":{"destructiveHint":false,"idempotentHint":true,"openWorldHint":false}}`)},
}

// waitInput checks the arguments of both tools.
var waitInput = sync.OnceValues(func() (*schema.Schema, error) {
	return schema.Compile(rawjson.Get(waitTools[1].definition, "inputSchema"))
})

// callWaitTool serves callstead_wait and callstead_cancel. It does so for any client,
// since one may have got its handle under another list than the one that it has now.
func (x *exchange) callWaitTool(name string, args []byte) error {
	begin, err := x.newBegin(nil, args)
	if err != nil {
		return err
	}
	d := x.detach(handle.Detached{Via: name}, &begin.Attach.Listener)
	d.stored, begin.Attach.Latest = true, true
	if result := x.prepareWait(d, begin); result != nil {
		return x.reply(result)
	}
	return x.callInEra(begin, name)
}

// prepareWait finds the call, and puts what the request wants of it in begin. It
// returns the request's result if there is nothing to attach to.
func (x *exchange) prepareWait(d *detachment, begin *core.Begin) (result []byte) {
	input, err := waitInput()
	var args []byte
	if err == nil {
		args, err = input.Arguments(begin.Started.Args, false)
	}
	if err != nil {
		return toolError("invalid arguments for %s: %v", d.Via, err)
	}
	round, _ := strconv.Atoi(string(rawjson.Get(args, "round"))) // the first wait has none
	d.NextRound = max(round, 1) + 1
	given := rawjson.String(rawjson.Get(args, "call"))
	id := strings.ToLower(strings.Trim(given, " \t\r\n\"'`"))
	if !calls.ValidID(id) {
		return noSuchCall(given)
	}

	state, err := x.lookUp(id)
	switch {
	case unavailable(err) && d.Via == wire.ToolWait: // a program would take a tool error for the call's outcome
		return notYetFound(id, d.NextRound)
	case calls.Is(err, calls.ErrNotFound):
		return noSuchCall(given)
	case err != nil:
		return toolError("The server cannot reach the call just now, but it is not lost: %s. Call %s again with the same arguments in a few seconds.", asError(err).Message, d.Via)
	case !state.Started.Detached || state.Started.HiddenHash != core.HiddenHash(begin.Started.Hidden):
		return noSuchCall(given)
	}
	d.Tool, d.Join, d.progress = state.Started.Target.Name, core.Join{Key: state.Started.Fingerprint, Call: id}, state.Progress

	command := &begin.Attach.Command
	switch answer := rawjson.Get(args, "answer"); {
	case d.Via == wire.ToolCancel:
		command.Cancel = &events.Cancelled{By: events.ByClient}
	case !x.laterRound() && !isEmpty(answer): // a later round repeats the answer, which has been given
		command.Answers, result = x.modelsAnswer(state, answer)
	}
	return result
}

// lookUp goes on trying while the call is out of reach, since a client that is told to wait comes straight back.
func (x *exchange) lookUp(call string) (*calls.State, error) {
	ctx, cancel := context.WithTimeout(x.ctx, max(x.cfg.ReplyWithin, leastLookup))
	defer cancel()
	for {
		state, err := x.sys.Do(ctx, calls.Ref{Call: call}, calls.Attach{Caller: x.from.Caller})
		if !unavailable(err) {
			return state, err
		}
		select {
		case <-time.After(lookupPause):
		case <-ctx.Done():
		}
		if ctx.Err() != nil || isClosed(x.drain.begun) {
			return nil, err
		}
	}
}

// isEmpty is true for the empty object too, which some models pass for every optional argument.
func isEmpty(object []byte) bool {
	for range rawjson.Members(object) {
		return false
	}
	return true
}

// modelsAnswer returns the answer as the call takes it, or a tool error. With no
// question open it returns neither, so that a wait can be sent twice.
func (x *exchange) modelsAnswer(state *calls.State, content []byte) (answers map[string]events.Result, refusal []byte) {
	open, call := state.Shown(), state.Started.Call
	if len(open) == 0 {
		return nil, nil
	}
	answer := object(member{"action", rawjson.Quote("accept")}, member{"content", content})
	var invalid error
	for _, q := range slices.Backward(open) {
		if !modelMayAnswer(q.Asked) {
			continue
		}
		if _, err := question.Check(q.Method, q.Params, answer); err != nil {
			invalid = err
		} else {
			answers = map[string]events.Result{q.Key: {Value: answer}} // in the end, for the oldest question that it fits
		}
	}
	switch {
	case answers != nil:
		return answers, nil
	case invalid != nil:
		return nil, toolError("The answer was not accepted: %v. The question is still open: call %s again with {\"call\": %q} and a corrected \"answer\".", invalid, wire.ToolWait, call)
	}
	where := ""
	if link := x.formLink(call, open[0].Asked); link != "" {
		where = " Show them this link, and do not open it yourself.\n" + link + "\n"
	}
	return nil, toolError("The answer was not accepted: only the user can answer this question.%s Then call %s with {\"call\": %q} and no \"answer\".", where, wire.ToolWait, call)
}
