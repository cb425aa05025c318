package transport

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/jsonrpc"
	"github.com/callstead/callstead/internal/rawjson"
	"github.com/callstead/callstead/mcp"
	"github.com/callstead/callstead/session"
)

const (
	// maxInFlight bounds a socket's requests, and apart from them its answers
	// on their way, so that a full socket can still finish its calls.
	maxInFlight = 1024
	// socketBacklog is how many writes may wait for a slow client before their senders do.
	socketBacklog = 16
	answerRetry   = 250 * time.Millisecond
)

// A link is the writing half of a socket.
type link interface {
	// write delivers messages, each of which ends in a newline.
	write(lines []byte) error
	keepAlive() error
}

// A socket is a connection that carries many requests at once, of either era,
// and at most one legacy session: stdio, a pipe, a WebSocket or an HTTP+SSE pair.
// One goroutine calls receive and then endInput, and another calls serve.
type socket struct {
	*Server
	ctx  context.Context
	stop context.CancelFunc
	// owner is who opened the socket.
	owner   *peer
	backlog chan *buffer
	deaf    chan struct{}
	idle    chan struct{}

	answering chan struct{}
	answers   sync.WaitGroup
	// work counts every goroutine that may still write or use the session.
	work sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	busy    int
	flights map[*exchange]context.CancelCauseFunc
	session *session.State
	// keyed says that a call of the session may be wanted again after the socket has closed.
	keyed bool
}

func (s *Server) newSocket(ctx context.Context, owner *peer) *socket {
	k := &socket{
		Server: s, owner: owner,
		backlog: make(chan *buffer, socketBacklog), deaf: make(chan struct{}), idle: make(chan struct{}, 1),
		answering: make(chan struct{}, maxInFlight), flights: map[*exchange]context.CancelCauseFunc{},
	}
	k.ctx, k.stop = s.lifetime(ctx, owner)
	return k
}

// serve writes until the socket is stopped or broken, or until it has nothing
// left to answer and either its input has ended or the node is draining.
func (k *socket) serve(to link) error {
	defer k.close()
	keepAlive := time.NewTicker(k.opts.KeepAlive)
	defer keepAlive.Stop()
	deaf, draining := k.deaf, k.drain.begun
	for {
		var err error
		select {
		case b := <-k.backlog:
			err = k.write(to, b)
		case <-keepAlive.C:
			err = to.keepAlive()
		case <-deaf:
			deaf = nil
		case <-draining:
			draining = nil
		case <-k.idle:
		case <-k.ctx.Done():
			return context.Cause(k.ctx)
		}
		if err != nil || (deaf == nil || draining == nil) && k.closeIfIdle() {
			return err
		}
	}
}

// write sends b together with whatever else is waiting.
func (k *socket) write(to link, b *buffer) error {
	defer b.free()
	for len(k.backlog) > 0 && len(b.b) < flushAt {
		more := <-k.backlog
		b.b = append(b.b, more.b...)
		more.free()
	}
	return to.write(b.b)
}

func (k *socket) closeIfIdle() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = k.busy == 0 && len(k.backlog) == 0
	return k.closed
}

func (k *socket) close() {
	k.mu.Lock()
	k.closed = true
	k.mu.Unlock()
	k.stop()
	k.work.Wait()
	if k.session != nil && !k.keyed {
		ctx, cancel := context.WithTimeout(context.Background(), lastWords)
		defer cancel()
		_, _ = k.sys.ChangeSession(ctx, k.owner.Caller, k.session.ID, &events.SessionClosed{}) // or else it expires
	}
}

// hold keeps the socket from closing as idle until release, unless it has closed already.
func (k *socket) hold() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.closed {
		k.busy++
		k.work.Add(1)
	}
	return !k.closed
}

func (k *socket) release() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.busy--; k.busy == 0 {
		signal(k.idle)
	}
	k.work.Done()
}

// endInput says that nothing more will be received. Answers that came before it still count.
func (k *socket) endInput() {
	k.answers.Wait()
	close(k.deaf)
}

// receive takes the text of a message or a batch, and keeps it. If cut, the
// text was too long, and this is its beginning.
func (k *socket) receive(data []byte, cut bool, from *peer) {
	if data = jsonrpc.Trim(data); len(data) == 0 && !cut || !k.hold() {
		return
	}
	defer k.release()
	out := &socketOutlet{socket: k}
	if cut {
		k.handle(jsonrpc.Refuse(data, k.tooLarge()), 0, from, out)
		return
	}
	msg, batch := jsonrpc.Parse(data, k.opts.MaxJSONDepth)
	switch {
	case batch == nil:
		k.handle(msg, len(data), from, out)
	case k.session == nil || !versionOf(k.session).Batches():
		k.handle(jsonrpc.Message{Invalid: errNoBatches}, 0, from, out)
	default:
		shared := newBatchOutlet(out, batch)
		for _, msg := range batch {
			k.handle(msg, len(data)/len(batch), from, shared)
		}
	}
}

func (k *socket) handle(msg jsonrpc.Message, size int, from *peer, out outlet) {
	x := k.newExchange(k.ctx, from, msg, out)
	x.channel = channel{onSocket: true, deaf: k.deaf}
	if k.session != nil && !x.namesModern() {
		x.join(k.session)
	}
	switch {
	case msg.IsResponse():
		k.passAnswer(x)
	case msg.IsNotification():
		k.cancel(x.cancelled())
	case methods[msg.Method].waits:
		k.launch(x, size)
	case msg.Method == methodInitialize && x.session != nil:
		x.run(func(*exchange) error {
			return mcp.Errorf(mcp.CodeInvalidRequest, "this connection is initialized already: open another for a new session")
		})
	default:
		fresh := k.session == nil
		x.keep = func(state *session.State) { k.session = state }
		if x.run((*exchange).dispatch); fresh && k.session != nil {
			k.announceChanges()
		}
	}
}

func (k *socket) launch(x *exchange, size int) {
	held, refusal := k.quotas.requests.borrow(x.from, int64(size))
	if refusal != nil {
		x.run(func(*exchange) error { return refusal })
		return
	}
	ctx, cancel := context.WithCancelCause(k.ctx)
	x.ctx = ctx
	k.keyed = k.keyed || x.session != nil && x.params.meta.key != nil
	k.mu.Lock()
	full := len(k.flights) >= maxInFlight
	k.flights[x] = cancel
	k.mu.Unlock()
	land := func() {
		k.mu.Lock()
		delete(k.flights, x)
		k.mu.Unlock()
		cancel(nil)
		held.repay()
	}
	switch {
	case full:
		land()
		x.run(func(*exchange) error {
			return mcp.Errorf(mcp.CodeLimit, "this connection has reached the limit of %d requests in flight: wait for some to finish", maxInFlight)
		})
	case k.hold():
		x.out = unlessCancelled{x.out, ctx}
		go func() {
			defer k.release()
			defer land()
			x.run((*exchange).dispatch)
		}()
	default:
		land()
	}
}

func (k *socket) cancel(id []byte, reason string) {
	if id == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for x, cancel := range k.flights {
		if bytes.Equal(x.msg.ID, id) || rawjson.IsString(id) && rawjson.IsString(x.msg.ID) && rawjson.String(id) == rawjson.String(x.msg.ID) {
			cancel(&cancellation{reason})
		}
	}
}

// passAnswer keeps trying while the store is away: on a socket there is no
// way to tell the client to send its answer again.
func (k *socket) passAnswer(x *exchange) {
	if x.session == nil || !k.hold() {
		return
	}
	k.answering <- struct{}{}
	k.answers.Go(func() {
		defer k.release()
		defer func() { <-k.answering }()
		for err := x.answer(); err != nil && asError(err).Code == mcp.CodeUnavailable; err = x.answer() {
			select {
			case <-time.After(answerRetry):
			case <-k.ctx.Done():
				return
			case <-k.drain.halted:
				return
			}
		}
	})
}

// announceChanges sends the new session's notices for as long as the socket lives.
func (k *socket) announceChanges() {
	x := k.newExchange(k.ctx, k.owner, jsonrpc.Message{}, &socketOutlet{socket: k})
	x.join(k.session)
	f := x.followSession()
	k.work.Go(func() {
		defer f.close()
		x.run(func(x *exchange) error {
			x.pumpSession(k.ctx, f)
			return nil
		})
	})
}
