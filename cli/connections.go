package cli

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A boundedListener keeps at most limit connections open. It refuses the others
// at once: left in the kernel's queue, they would hang and never try another node.
type boundedListener struct {
	*net.TCPListener
	limit int64
	log   *slog.Logger
	// closeIdle closes the connections on which no request is being served.
	closeIdle func()
	// refusal is written to a connection past the limit.
	refusal string

	open              atomic.Int64
	clearing, warning rate.Sometimes
}

const plainRefusal = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n" +
	"the node has as many connections as it takes (--max-connections): try again shortly\n"

func (l *boundedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if l.open.Load() >= l.limit {
			l.clearing.Do(l.closeIdle)
		}
		if l.open.Load() < l.limit {
			l.open.Add(1)
			return &countedConn{TCPConn: conn, open: &l.open, cancel: func(error) {}}, nil
		}
		l.warning.Do(func() {
			l.log.Warn("refusing connections past --max-connections", "address", l.Addr(), "limit", l.limit)
		})
		_, _ = io.WriteString(conn, l.refusal) // it fits the socket's buffer, and fails only if the client has left
		conn.Close()
	}
}

func newBoundedListener(listener net.Listener, limit int, log *slog.Logger) *boundedListener {
	return &boundedListener{
		TCPListener: listener.(*net.TCPListener), limit: int64(limit), log: log, refusal: plainRefusal,
		clearing: rate.Sometimes{Interval: time.Second}, warning: rate.Sometimes{Interval: time.Minute},
	}
}

type countedConn struct {
	*net.TCPConn
	open   *atomic.Int64
	closed atomic.Bool
	cancel context.CancelCauseFunc
}

// connContext ends with [net.ErrClosed] if the node closes the connection. net/http takes one for idle
// until it has read the request, so it may close it under a call, which is not the client's cancel.
func connContext(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	ctx, conn.(*countedConn).cancel = context.WithCancelCause(ctx)
	return ctx
}

func (c *countedConn) Close() error {
	if !c.closed.Swap(true) {
		c.open.Add(-1)
		c.cancel(net.ErrClosed)
	}
	return c.TCPConn.Close()
}
