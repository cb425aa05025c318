package transport

import (
	"bytes"
	"context"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/encoding/rawjson"
	"github.com/callstead/callstead/internal/protocol/jsonrpc"
	"github.com/callstead/callstead/mcp"
	"github.com/callstead/callstead/session"
)

// endInput says that nothing more will be received. Answers that came before it still count.
func (k *socket) endInput() {
	k.answers.Wait()
	close(k.inputClosed)
}

// receive takes the text of a message or a batch, and keeps it. If cut, the
// text was too long, and this is its beginning.
func (k *socket) receive(data []byte, cut bool, from *peer) {
	data = jsonrpc.Trim(data)
	if len(data) == 0 && !cut || !k.hold() {
		return
	}
	defer k.release()
	out := &socketOutlet{socket: k}
	if cut {
		k.handle(jsonrpc.Refuse(data, k.tooLarge()), 0, from, out)
		return
	}
	msg, batch := jsonrpc.Parse(data, k.cfg.MaxJSONDepth)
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
	x.channel = channel{onSocket: true, inputClosed: k.inputClosed}
	if k.session != nil && !x.namesModern() {
		x.join(k.session)
	}
	switch {
	case msg.IsResponse():
		k.passAnswer(x)
	case msg.IsNotification():
		k.cancel(x.cancelled())
	case x.method().waits:
		k.launch(x, size)
	case msg.Method == methodInitialize && x.session != nil:
		x.run(func(*exchange) error {
			return mcp.Errorf(mcp.CodeInvalidRequest, "this connection is initialized already: open another for a new session")
		})
	default:
		fresh := k.session == nil
		x.keep = func(state *session.State) { k.session = state }
		x.run((*exchange).dispatch)
		if fresh && k.session != nil {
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
	k.keyed = k.keyed || x.session != nil && x.mayOutliveSocket()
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

// mayOutliveSocket reports whether the request's call may need its session after the socket has closed.
func (x *exchange) mayOutliveSocket() bool {
	if x.params.meta.key != nil {
		return true
	}
	if x.msg.Method != methodCallTool {
		return false
	}
	entry := x.sys.Catalog().Find(x.from.Caller, events.Tool, rawjson.String(x.params.name))
	asTask, _ := x.wantsLegacyTask(entry) // a request that is refused starts no call
	return asTask || entry != nil && entry.Detached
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
		for unavailable(x.answer()) {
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
	k.sys.Catalog() // Changes are announced when they are merged, and those from before the session are no news to it.
	f := x.followSession()
	k.work.Go(func() {
		defer f.close()
		x.run(func(x *exchange) error {
			x.pumpSession(k.ctx, f)
			return nil
		})
	})
}
