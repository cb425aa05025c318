package transport

import (
	"math/rand/v2"
	"strconv"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/encoding/rawjson"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/engine/core"
	"github.com/callstead/callstead/internal/engine/handle"
	"github.com/callstead/callstead/internal/protocol/jsonrpc"
)

// maxResumableIDs bounds the request id and progress token that an event id
// holds, since it comes back in a header.
const maxResumableIDs = 1 << 10

// A dialogue is a legacy request's view of a call: one stream that carries
// questions as requests of their own, and that can be resumed.
type dialogue struct {
	relay
	// streamID is empty unless the stream has event ids.
	streamID string
	// sealed is the first part of those ids, known once the call is stored.
	sealed string
	// mayPrime says that the client can be given the id of primeAt with no message.
	mayPrime bool
	primeAt  calls.Cursor
	// identified says that this connection has carried an id, and resumed that an earlier one did.
	identified, resumed bool
	eventID             []byte

	shown     map[string]shown
	cancelled bool
}

// A shown is a question that the client has been sent, and that is still open.
type shown struct {
	id []byte
	// accepted says that the client has done its part, and refused that it never can.
	accepted, refused bool
}

func (x *exchange) callLegacy(begin *core.Begin, name string) (err error) {
	d := &dialogue{relay: relay{exchange: x, listener: begin.Attach.Listener, joined: x.params.meta.key != nil}}
	d.era = d
	if x.alone && !x.mute && len(x.msg.ID)+len(d.listener.ProgressToken) <= maxResumableIDs {
		d.streamID = strconv.FormatUint(rand.Uint64(), 36)
		begin.Attach.Resumable, begin.Attach.StreamID = true, d.streamID
	}
	begin.Started.Request.Session, begin.Started.Request.ID = x.session.ID, x.msg.ID
	d.stream, err = x.start(begin, name)
	if err == nil {
		d.follow()
	}
	return err
}

// resume goes on with the stream whose last event the client names.
func (x *exchange) resume(lastEventID string) error {
	last, stream, err := handle.OpenEventID(handle.Streams(x.sys, x.from.Caller, x.session.ID), lastEventID)
	if err != nil && !unavailable(err) {
		return badRequest{asError(err)}
	}
	if err != nil || last.End {
		return err
	}
	x.msg.ID, x.msg.Method = stream.ID, stream.Method
	listener, err := x.listener(stream.ProgressToken)
	if err != nil {
		return err
	}
	_, credentials := x.from.splitHeader()
	d := &dialogue{relay: relay{exchange: x, listener: listener, cursor: last.Cursor, joined: true}, streamID: stream.StreamID, sealed: last.Stream, resumed: true}
	d.era = d
	attach := calls.Attach{Caller: x.from.Caller, Cursor: last.Cursor, Listener: listener, Credentials: credentials, Resumable: true, StreamID: d.streamID}
	if stream.Detached != nil {
		x.detach(*stream.Detached, &attach.Listener).resume(&attach.Cursor)
	}
	d.expose() // at once, as finding the call may take long, and this connection may break too
	d.stream = x.sys.Attach(stream.Ref, attach)
	d.follow()
	return nil
}

func (d *dialogue) observe(e events.Event) {
	switch body := e.Body.(type) {
	case *events.Exposed:
		d.expose()
	case *events.Asked:
		d.ask(body)
	case *events.Accepted:
		if q, ok := d.shown[body.Key]; ok {
			q.accepted = true
			d.shown[body.Key] = q
		}
	case *events.Answered:
		d.close(body)
	case *events.Cancelled:
		d.cancelled = body.By == events.ByClient
	}
}

// expose gives the stream ids. Should sealing fail, it goes on without them.
func (d *dialogue) expose() {
	if d.streamID != "" && d.sealed == "" {
		stream := handle.Stream{Ref: d.stream.Ref(), Method: d.msg.Method, ID: d.msg.ID, ProgressToken: d.listener.ProgressToken, StreamID: d.streamID}
		stream.Detached = d.detached.forHandle()
		d.sealed, _ = handle.Streams(d.sys, d.from.Caller, d.session.ID).Seal(stream, 0)
	}
	d.primeAt, d.mayPrime = d.cursor, d.sealed != "" && d.version.Primes()
}

// prime gives the client an id to resume from before there is anything to say.
// It is put off until something is written, so that a quick call can be answered in plain JSON.
func (d *dialogue) prime() {
	if d.mayPrime && !d.identified {
		d.out.send(d.identify(handle.EventID{Cursor: d.primeAt}), nil)
	}
}

func (d *dialogue) identify(id handle.EventID) []byte {
	if d.sealed == "" {
		return nil
	}
	id.Stream, d.identified = d.sealed, true
	d.eventID = id.Append(d.eventID[:0])
	return d.eventID
}

func (d *dialogue) send(message []byte) {
	if d.ended {
		return
	}
	if d.msg.Method == methodTaskResult {
		message = rawjson.With(message, "params", relateToTask(rawjson.Get(message, "params"), d.stream.Ref().Call))
	}
	d.prime()
	d.out.send(d.identify(handle.EventID{Cursor: d.cursor}), message)
}

func (d *dialogue) ask(q *events.Asked) {
	if lacks := d.lacks(q); lacks != 0 {
		d.exchange.fail(lacks.Missing())
		return
	}
	params, err := d.version.Question(q, d.elicitationID(q.Key))
	if err != nil {
		d.refuse(q.Key, err.Error())
		return
	}
	id, err := handle.Questions(d.sys, d.from.Caller, d.session.ID).
		Seal(handle.Question{Ref: d.stream.Ref(), Key: q.Key, Linked: d.detached.linkedSince(q.Key)}, max(q.Expires, events.Now()).Add(d.sys.Retention()))
	if err != nil {
		d.refuse(q.Key, err.Error())
		return
	}
	if d.shown == nil {
		d.shown = map[string]shown{}
	}
	d.shown[q.Key] = shown{id: rawjson.Quote(id)}
	d.send(append(append(jsonrpc.OpenRequest(d.buf(), d.shown[q.Key].id, q.Method), params...), '}'))
}

// refuse answers a question in the name of a client that cannot.
func (d *dialogue) refuse(key, why string) {
	d.stream.Send(calls.Command{Answers: map[string]events.Result{key: {Failure: &events.Failure{Code: events.FailRefused, Message: why}}}})
}

func (d *dialogue) elicitationID(key string) string { return d.stream.Ref().Call + "/" + key }

// close tells the client of a question that ended without it: the browser came back, or time ran out.
func (d *dialogue) close(a *events.Answered) {
	q, wasShown := d.shown[a.Key]
	delete(d.shown, a.Key)
	switch failure := a.Result.Failure; {
	case a.Sealed != "":
		d.send(d.notification("notifications/elicitation/complete", object(member{"elicitationId", rawjson.Quote(d.elicitationID(a.Key))})))
	case wasShown && !q.accepted && failure != nil && failure.Code != events.FailRefused && failure.Code != events.FailInvalid:
		d.send(d.notification(methodCancelled, object(member{"requestId", q.id}, member{"reason", optional(failure.Message)})))
	}
}

func (d *dialogue) settle() bool {
	if d.ended {
		return true
	}
	if d.finished == nil {
		d.prime()
		d.refuseUnanswerable()
		return false
	}
	var r response
	if !d.cancelled || d.finished.Outcome != events.OutcomeCancelled {
		r = d.outcome()
	}
	// Without an id of its own, a client might resume from the event before, and get the response twice.
	if d.identified || d.resumed {
		r.eventID = d.identify(handle.EventID{End: true})
	}
	if r.message == nil && r.eventID != nil && d.version.Primes() {
		d.out.send(r.eventID, nil)
	}
	d.end(r)
	return true
}

func (d *dialogue) refuseUnanswerable() {
	if !d.unanswerable {
		return
	}
	for key, q := range d.shown {
		if !q.accepted && !q.refused {
			q.refused = true
			d.shown[key] = q
			d.refuse(key, "the client closed its input, so it cannot answer")
		}
	}
}

// handOver never closes a connection that has carried no id: clients give up on those.
func (d *dialogue) handOver() bool {
	if d.identified {
		d.end(response{})
	}
	return d.identified
}

func (d *dialogue) fail(err error) {
	if calls.Is(err, calls.ErrReplaced) || unavailable(err) && d.handOver() {
		return
	}
	d.exchange.fail(err)
}

// parting takes a dropped HTTP stream for a fault of the network, as the
// specification asks. A socket that is closed is a session that is over.
func (d *dialogue) parting() calls.Parting {
	if d.onSocket {
		return calls.Dropped
	}
	return calls.MayReturn
}
