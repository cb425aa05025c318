package store

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/callstead/callstead/internal/nats/receipts"
)

// maxPipelined is the size from which a write goes alone. Staging it in a batch would cost more than its own sync.
const maxPipelined = 64 << 10

// A pipeline makes the first try of the writes to one stream of journals or join records. One goroutine sends
// them all and takes their acknowledgements, so a write that goes well costs no goroutine and no
// timer. Any other is left to [Store.writeAlone], which finds out what has become of it.
type pipeline struct {
	store *Store
	shard *shard

	mu sync.Mutex
	// queue needs no bound of its own: a call, or the request that starts one, has one write at a time.
	queue   []*write
	running bool
	queued  chan struct{}

	// The rest belongs to the goroutine.
	inbox string
	acks  chan *nats.Msg
	// flights holds what has been sent, by its reply subject. No subject is used twice, since an acknowledgement may come late.
	flights  map[string]flight
	inFlight int
	batch    batch
	msg      nats.Msg
	stored   []*write
	receipts []receipts.Receipt
}

// A flight is one write or one batch that waits for its acknowledgement.
type flight struct {
	writes []*write
	sentAt time.Time
}

func (s *Store) newPipeline(shard *shard, leastBatch int) *pipeline {
	return &pipeline{
		store: s, shard: shard, batch: batch{least: leastBatch, closing: time.NewTimer(0)}, queued: make(chan struct{}, 1),
		acks: make(chan *nats.Msg, 4*maxInFlight), flights: map[string]flight{}, msg: nats.Msg{Header: nats.Header{}},
	}
}

// add never blocks.
func (p *pipeline) add(w *write) {
	p.mu.Lock()
	p.queue = append(p.queue, w)
	first, start := len(p.queue) == 1, !p.running
	p.running = true
	p.mu.Unlock()
	if start {
		go p.run()
	} else if first {
		p.wake()
	}
}

func (p *pipeline) wake() {
	select {
	case p.queued <- struct{}{}:
	default:
	}
}

// run ends when it finds nothing to do.
func (p *pipeline) run() {
	tick := time.NewTicker(attemptTimeout / 4)
	defer tick.Stop()
	for {
		p.sendQueued()
		select {
		case <-p.queued:
		case ack := <-p.acks:
			p.acknowledge(ack)
			for len(p.acks) > 0 {
				p.acknowledge(<-p.acks)
			}
			p.answer()
		case <-p.batch.closing.C:
			p.batch.awaited = 0
		case <-tick.C:
			p.expire()
			if p.stopIfIdle() {
				return
			}
		}
	}
}

func (p *pipeline) stopIfIdle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = len(p.queue)+len(p.batch.writes)+p.inFlight > 0
	return !p.running
}

// take returns the writes whose turn has come. A backlog waits here, where it costs nothing,
// and not in NATS, where it would time out and be sent again.
func (p *pipeline) take(most int) []*write {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := min(most, len(p.queue))
	taken := p.queue[:n:n]
	p.queue = p.queue[n:]
	if n > 0 && len(p.queue) > 0 { // those taken may all go another way, and leave no acknowledgement to wait for
		p.wake()
	}
	return taken
}

func (p *pipeline) sendQueued() {
	writes := p.take(maxInFlight - p.inFlight - len(p.batch.writes))
	if len(writes)+len(p.batch.writes) == 0 {
		return
	}
	// What is sent while the connection is down would wait in the client's buffer, long after its writer had given up.
	connected, largest := p.store.cfg.Conn.IsConnected() && p.listen(), min(p.store.chunkSize(), maxPipelined)
	for i, w := range writes {
		w.id = p.store.writeID()
		switch {
		case !connected || len(w.data) > largest || w.ctx.Err() != nil:
			p.tryAgain(writes[i : i+1])
		case p.mayBatch(w):
			p.batch.add(w)
		default:
			p.launch(writes[i:i+1], nil)
		}
	}
	p.sendBatch(connected)
}

func (p *pipeline) listen() bool {
	if p.inbox == "" {
		inbox := p.store.cfg.Conn.NewInbox()
		if _, err := p.store.cfg.Conn.ChanSubscribe(inbox+".*", p.acks); err == nil {
			p.inbox = inbox
		}
	}
	return p.inbox != ""
}

// launch sends the last of the writes, whose acknowledgement stands for them all.
func (p *pipeline) launch(writes []*write, header nats.Header) {
	p.publish(writes[len(writes)-1], header, true)
	p.flights[p.msg.Reply] = flight{writes, time.Now()}
	p.inFlight += len(writes)
}

// publish leaves any failure to show as a missing acknowledgement.
func (p *pipeline) publish(w *write, header nats.Header, acknowledged bool) {
	clear(p.msg.Header)
	maps.Copy(p.msg.Header, header)
	p.store.describe(&p.msg, w)
	p.msg.Reply = ""
	if acknowledged {
		p.msg.Reply = p.inbox + strings.TrimPrefix(w.id, p.store.cfg.Node)
	}
	_ = p.store.cfg.Conn.PublishMsg(&p.msg)
}

func (p *pipeline) acknowledge(ack *nats.Msg) {
	f := p.land(ack.Subject)
	last, err := sequenceIn(ack.Data)
	if err != nil { // one failed fence refuses a whole batch, and NATS does not say whose it was
		p.tryAgain(f.writes)
		return
	}
	for i, w := range f.writes {
		w.seq = last - uint64(len(f.writes)-1-i) // the messages of a batch have consecutive sequences
	}
	p.stored = append(p.stored, f.writes...)
	if p.shard.batches.Load() {
		p.batch.await(f)
	}
}

// land ends a flight, and returns it. One that has ended before has no writes.
func (p *pipeline) land(reply string) flight {
	f := p.flights[reply]
	delete(p.flights, reply)
	p.inFlight -= len(f.writes)
	return f
}

// answer tells the writers of the stored writes, once their receipts are on file.
func (p *pipeline) answer() {
	if log := p.store.cfg.Receipts; log != nil {
		p.receipts = p.receipts[:0]
		for _, w := range p.stored {
			if w.join == nil {
				p.receipts = append(p.receipts, w.receipt())
			}
		}
		log.Add(p.receipts...)
	}
	for _, w := range p.stored {
		w.end(nil)
	}
	clear(p.stored)
	p.stored = p.stored[:0]
}

func (p *pipeline) expire() {
	for reply, f := range p.flights {
		if time.Since(f.sentAt) >= attemptTimeout || f.writes[0].ctx.Err() != nil {
			p.tryAgain(p.land(reply).writes)
		}
	}
}

func (p *pipeline) tryAgain(writes []*write) {
	for _, w := range writes {
		go p.store.writeAlone(p.shard, w)
	}
}
