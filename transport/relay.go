package transport

import (
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/encoding/rawjson"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/engine/core"
	"github.com/callstead/callstead/internal/protocol/question"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// A relay turns the events of a call into the messages of one request.
type relay struct {
	*exchange
	era      era
	stream   core.Stream
	listener wire.Listener
	// cursor is what the client has been sent.
	cursor calls.Cursor

	// joined says that the call may have put its questions to another request, which declared more.
	joined bool

	finished *events.Finished
	// leaving says that the client is to be sent to another node as soon as it can come back.
	leaving bool
	// unanswerable says that the client has closed its input.
	unanswerable bool
	// sessionClosed says that the request's session has ended since it came.
	sessionClosed bool
}

// An era is the part of a relay in which legacy and modern differ.
type era interface {
	// observe is given every event but progress and logs.
	observe(events.Event)
	// send sends a message ahead of the response.
	send(message []byte)
	// settle ends the request if what has been observed calls for that, and reports whether it did.
	settle() bool
	// handOver ends the request so that the client comes back for the call, if it can.
	handOver() bool
	// fail ends the request because the call cannot be followed.
	fail(error)
	// parting is how the call is left when the client goes away.
	parting() calls.Parting
}

// follow relays until the request is over, and closes the stream.
func (r *relay) follow() {
	parting := calls.MayReturn
	if r.detached != nil {
		stop := r.detached.attend(r)
		defer stop()
	}
	watch := clientWatch{relay: r, slow: r.sharedTicker.next()}
	defer func() {
		watch.stop()
		r.stream.Close(parting)
	}()
	for {
		evs, err := r.stream.Take()
		for _, e := range evs {
			r.relay(e)
		}
		if r.era.settle() || r.leaving && r.era.handOver() {
			return
		}
		if err != nil {
			r.era.fail(err)
			return
		}
		// While events keep coming, they share a write.
		if busy := len(evs) > 0; !busy && r.out.flush() != nil || !watch.wait(busy) {
			if !r.ended && !r.cutByServer() {
				parting = r.era.parting()
			}
			return
		}
	}
}

// cutByServer reports whether the HTTP server has closed the connection, and not the client.
func (r *relay) cutByServer() bool { return r.alone && errors.Is(context.Cause(r.ctx), net.ErrClosed) }

func (r *relay) relay(e events.Event) {
	fresh := r.cursor.Advance(e)
	switch body := e.Body.(type) {
	case *events.Progressed:
		if r.detached != nil {
			r.detached.progress = body
		}
		if fresh && r.listener.ProgressToken != nil && !r.mute {
			r.era.send(r.progress(body))
		}
	case *events.Logged:
		if r.listener.Level.Admits(body.Level) {
			r.era.send(r.log(body))
		}
	case *events.Finished:
		r.finished = body
	default:
		r.era.observe(e)
	}
}

// lacks returns the capabilities that this request would need to be shown q, and has not declared.
func (r *relay) lacks(q *events.Asked) mcp.Capabilities {
	if !r.joined {
		return 0
	}
	needs, _ := question.Needs(q.Method, q.Params) // a malformed question is never opened
	return needs &^ r.listener.Can
}

func (r *relay) progress(p *events.Progressed) []byte {
	b := append(r.buf(), `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":`...)
	b = append(b, r.listener.ProgressToken...)
	b = rawjson.AppendNumber(append(b, `,"progress":`...), p.Value)
	if p.Total != 0 {
		b = rawjson.AppendNumber(append(b, `,"total":`...), p.Total)
	}
	if p.Message != "" && r.version.DescribesProgress() {
		b = rawjson.AppendString(append(b, `,"message":`...), p.Message)
	}
	return append(b, "}}"...)
}

func (r *relay) log(l *events.Logged) []byte {
	b := append(r.buf(), `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":`...)
	b = rawjson.AppendString(b, l.Level.String())
	if l.Logger != "" {
		b = rawjson.AppendString(append(b, `,"logger":`...), l.Logger)
	}
	b = append(append(b, `,"data":`...), l.Data...)
	if len(l.Data) == 0 {
		b = append(b, "null"...)
	}
	return append(b, "}}"...)
}

// outcome returns the response for a call that has finished.
func (r *relay) outcome() response {
	e := r.finished.Error
	if e == nil {
		return r.success(r.finished.Result)
	}
	resp := r.failure(e)
	// A limit that the handler ran into is no invitation to run it again.
	if e.Code == mcp.CodeLimit && retryAfter(e) == 0 {
		resp.status, resp.retryAfter = http.StatusOK, 0
	}
	return resp
}
