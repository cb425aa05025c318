package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/callstead/callstead/internal/test/testbed"
)

func TestAConnectionPastTheLimitIsRefusedUntilOneIsIdle(t *testing.T) {
	t.Parallel()
	bed, quiet := testbed.New(t), slog.New(slog.DiscardHandler)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	bed.Must(err)
	port := newFront(newBoundedListener(listener, 1, quiet), nil)
	port.serve(http.NotFoundHandler(), time.Minute, quiet, make(chan error, 1))
	defer port.close()
	connect := func() net.Conn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		bed.Must(err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	ask := func(conn net.Conn) error {
		_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n") // a refusal shows in the answer
		if line, _ := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "404") {
			return io.ErrUnexpectedEOF
		}
		return nil
	}
	first := connect()
	if refusal, _ := io.ReadAll(connect()); !strings.Contains(string(refusal), "--max-connections") {
		t.Errorf("the second connection got %q", refusal)
	}
	bed.Must(ask(first))
	bed.Eventually(func() error { return ask(connect()) })
}

func TestARequestCanTellThatTheNodeClosedItsConnection(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	log := slog.New(slog.DiscardHandler)
	port, causes := newFront(newBoundedListener(listener, 1, log), nil), make(chan error, 1)
	port.serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		port.server.Close()
		<-r.Context().Done()
		causes <- context.Cause(r.Context())
	}), time.Minute, log, make(chan error, 1))
	if response, err := http.Get(port.url); err == nil {
		response.Body.Close()
	}
	if cause := <-causes; !errors.Is(cause, net.ErrClosed) {
		t.Errorf("the request ended with %v", cause)
	}
}
