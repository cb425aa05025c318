package transport

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/encoding/rawjson"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/protocol/jsonrpc"
	"github.com/callstead/callstead/internal/protocol/question"
	"github.com/callstead/callstead/internal/protocol/revision"
	"github.com/callstead/callstead/internal/protocol/wire"
)

// The results in this file are read by a model. Each says what is going on, and what to call next.

// pending returns the result that stands in for the outcome of a call which is still open.
func (d *detachment) pending() []byte {
	var text strings.Builder
	waitsFor := d.waitsFor()
	switch {
	case d.Via == wire.ToolCancel:
		fmt.Fprintf(&text, "The call of %s has been told to stop, and is still cleaning up.", d.Tool)
	case len(d.questions) > 0:
		fmt.Fprintf(&text, "The call of %s has not finished: it is waiting for an answer.", d.Tool)
	case waitsFor != "":
		fmt.Fprintf(&text, "The call of %s has not finished, and may wait for a long time: tell the user why. %.2000s", d.Tool, waitsFor)
	default:
		fmt.Fprintf(&text, "The call of %s has not finished: it is still running on the server.", d.Tool)
	}
	if d.progress != nil && (waitsFor == "" || d.progress.Message != waitsFor) {
		fmt.Fprintf(&text, " Latest progress: %.500s", describeProgress(d.progress))
	}
	var firstLink string
	for _, q := range d.questions {
		if q.link != "" {
			d.describe(&text, q)
			if firstLink == "" {
				firstLink = q.link
			}
		}
	}
	return pendingResult(text.String(), d.Join.Call, firstLink, d.NextRound)
}

// waitsFor asks the call what holds it up, since no stream carries that. The reply can do without.
func (d *detachment) waitsFor() string {
	if d.Via == wire.ToolCancel || len(d.questions) > 0 {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	state, err := d.r.sys.Do(ctx, calls.Ref{Call: d.Join.Call}, calls.Attach{AnyCaller: true})
	if err != nil {
		return ""
	}
	return state.WaitsFor()
}

func (d *detachment) describe(text *strings.Builder, q *openQuestion) {
	fmt.Fprintf(text, "\n\nIt asks: %.2000s\n", rawjson.String(rawjson.Get(q.Params, "message")))
	if !modelMayAnswer(q.Asked) {
		fmt.Fprintf(text, "Only the user can answer. Show them this link now, and ask them to answer there. Do not open it yourself.\n%s", q.link)
		return
	}
	fmt.Fprintf(text, "If you know the answer, pass it to %s as \"answer\", an object that fits this schema: %s\n", wire.ToolWait, rawjson.Get(q.Params, "requestedSchema"))
	fmt.Fprintf(text, "Otherwise ask the user, or show them this link, where they can answer.\n%s", q.link)
}

func modelMayAnswer(q *events.Asked) bool {
	return q.ModelMayAnswer && q.Method == question.Elicit && rawjson.String(rawjson.Get(q.Params, "mode")) != "url"
}

// pendingResult gives each wait after the first a new round. Gemini CLI takes five
// tool calls with equal arguments for a model that is stuck, and ends the turn.
func pendingResult(situation, call, link string, round int) []byte {
	args := fmt.Sprintf(`"call": %q`, call)
	if round > 0 {
		args += fmt.Sprintf(`, "round": %d`, round)
	}
	text := fmt.Sprintf("%s\n\nNext, call the tool %s with {%s}. It gives the result, or tells you how to wait again. "+
		"Do not start the work a second time. If the user wants it stopped, call %s with the same \"call\".", situation, wire.ToolWait, args, wire.ToolCancel)
	pending := object(member{"call", rawjson.Quote(call)}, member{"url", optional(link)})
	return object(textContent(text), member{"_meta", object(member{jsonrpc.MetaPending, pending})})
}

// notYetFound is the pending reply for a call that no node has answered for so far.
func notYetFound(call string, round int) []byte {
	return pendingResult("The server is still looking for the call, which may be moving from a node that stopped, or its store may be away for a moment. Nothing that you asked of it just now is sure to have been done.", call, "", round)
}

func wasCancelled(tool string) []byte {
	return object(textContent(fmt.Sprintf("The call of %s was cancelled, and has stopped. What it had done before that may still stand.", tool)))
}

func tooLateToCancel(tool, call string) []byte {
	return object(textContent(fmt.Sprintf("Nothing was cancelled: the call of %s has already ended. Call the tool %s with {\"call\": %q} to get its result.", tool, wire.ToolWait, call)))
}

// endedWithError turns a protocol error into a tool's, which clients show to their model, and keeps any partial result.
func endedWithError(tool string, finished *events.Finished) []byte {
	content := append([]byte{'['}, revision.Text(fmt.Sprintf("The call of %s is over, and did not complete: %s", tool, finished.Error.Message))...)
	for block := range rawjson.Elements(rawjson.Get(finished.Result, "content")) {
		content = append(append(content, ','), block...)
	}
	return object(member{"content", append(content, ']')}, member{"isError", []byte("true")},
		member{"_meta", object(member{jsonrpc.MetaError, jsonrpc.AppendError(nil, finished.Error)})})
}

// noSuchCall does not tell another caller's call from one that never was.
func noSuchCall(handle string) []byte {
	return toolError("There is no call with the handle %.80q. Copy \"call\" exactly from the reply that told you to wait, and try again. "+
		"If it is exact, the call ended too long ago or is not yours: check with the user whether its work was done before you start it again.", handle)
}

func toolError(format string, args ...any) []byte {
	return object(textContent(fmt.Sprintf(format, args...)), member{"isError", []byte("true")})
}

func textContent(text string) member {
	return member{"content", append(append([]byte{'['}, revision.Text(text)...), ']')}
}
