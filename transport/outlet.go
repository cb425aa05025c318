package transport

import (
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/callstead/callstead/internal/encoding/rawjson"
	"github.com/callstead/callstead/internal/protocol/jsonrpc"
	"github.com/callstead/callstead/mcp"
)

// An outlet takes the messages that belong to one request. It keeps none of
// the bytes that it is given.
type outlet interface {
	// send queues a message that comes ahead of the response. An event may have
	// an id, and then needs no message.
	send(eventID, message []byte)
	// flush delivers what is queued. It fails if the client is gone.
	flush() error
	// keepAlive shows the client, and the proxies on the way, that a response is still to come.
	keepAlive() error
	// end is called once, last.
	end(response)
}

// A response ends a request. Without a message it ends it unanswered.
type response struct {
	eventID, message []byte
	// status and retryAfter matter over HTTP, if nothing has been sent. A status of 0 is 200.
	status     int
	retryAfter time.Duration
	// confirm, if set, is told once whether the message has been written to the client.
	confirm confirmation
}

// A confirmation hears what became of a write. It does not block.
type confirmation func(written bool)

func (c confirmation) tell(written bool) {
	if c != nil {
		c(written)
	}
}

// and returns a confirmation that tells both.
func (c confirmation) and(other confirmation) confirmation {
	if other == nil {
		return c
	}
	return func(written bool) {
		c.tell(written)
		other(written)
	}
}

// flushAt is how much an outlet queues before it delivers unasked.
const flushAt = 32 << 10

// failure returns a response that holds e, appended to dst.
func failure(dst, id []byte, status int, e *mcp.Error) response {
	r := response{message: jsonrpc.AppendFailure(dst, id, e), status: status}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		r.retryAfter = max(time.Second, retryAfter(e))
	}
	return r
}

func retryAfter(e *mcp.Error) time.Duration {
	ms, _ := strconv.ParseInt(string(rawjson.Get(e.Data, "retryAfterMs")), 10, 32) // absent is 0
	return time.Duration(ms) * time.Millisecond
}

// asError returns what a client may read of an error of the system.
func asError(err error) *mcp.Error {
	if e, ok := errors.AsType[*mcp.Error](err); ok {
		return e
	}
	return mcp.Errorf(mcp.CodeUnavailable, "the request was interrupted: %v", err)
}

// unavailable reports whether the request failed for a reason that may pass.
func unavailable(err error) bool { return err != nil && asError(err).Code == mcp.CodeUnavailable }

// statusOf returns the HTTP status of an error that says to try again later, or else usual.
func statusOf(e *mcp.Error, usual int) int {
	switch e.Code {
	case mcp.CodeLimit:
		return http.StatusTooManyRequests
	case mcp.CodeUnavailable:
		return http.StatusServiceUnavailable
	}
	return usual
}

// A buffer is borrowed for the time of a request.
type buffer struct{ b []byte }

var buffers = sync.Pool{New: func() any { return &buffer{make([]byte, 0, 1<<10)} }}

func newBuffer() *buffer { return buffers.Get().(*buffer) }

func (b *buffer) free() {
	if b != nil && cap(b.b) <= 2*flushAt {
		b.b = b.b[:0]
		buffers.Put(b)
	}
}
