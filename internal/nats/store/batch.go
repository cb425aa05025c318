package store

import (
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

// A NATS server that waits for the disk syncs once for each message, and takes no other meanwhile.
// It syncs only once for an atomic batch, so writes that wait together are sent as one. NATS still
// checks the fence of each, and acknowledges the batch only once all of it is on the disk.
const (
	// minBatch is the fewest writes that are worth a batch which NATS stages on the disk, and minCheapBatch one in memory.
	minBatch, minCheapBatch = 16, 5
	// maxLinger bounds how long a batch is kept open for more writes.
	maxLinger = 10 * time.Millisecond

	batchIDHeader     = "Nats-Batch-Id"
	batchSeqHeader    = "Nats-Batch-Sequence"
	batchCommitHeader = "Nats-Batch-Commit"
)

// A batch holds the writes that gather while the disk is busy with others.
//
// The writers of one batch are mostly back at once with their next writes. The next batch waits for
// most of them, or they would form groups that take turns, and pay for a batch each. It does not
// wait for all, since some have ended: each wait for newcomers would make the next batch later still.
type batch struct {
	least  int
	writes []*write
	// staged counts those that NATS has already, so that it stages them while the others are awaited.
	staged int
	// awaited counts the writes that may still come, until closing fires.
	awaited int
	closing *time.Timer
}

// leastBatch returns the fewest writes to a stream that are worth a batch, having made that as few as it can.
func (s *Store) leastBatch(stream string, replicas int) int {
	if replicas > 1 {
		return minCheapBatch
	}
	if !s.cfg.Fsync || s.cfg.StageInMemory == nil {
		return minBatch
	}
	if err := s.cfg.StageInMemory(stream); err != nil {
		s.cfg.Log.Debug("batches are staged on the disk, so fewer writes share a sync", "cause", err)
		return minBatch
	}
	return minCheapBatch
}

// mayBatch is false for a roll-up that a loss of power could leave half done: see rollup.go.
// What a join record replaces has served its purpose, and may be lost.
func (p *pipeline) mayBatch(w *write) bool {
	return p.shard.batches.Load() && (w.keep == 0 || w.noted || p.shard.CachedInfo().Config.Replicas > 1)
}

// recurs reports whether the writer is likely to be back with another write.
func (w *write) recurs() bool { return w.keep == 0 && w.join == nil }

func (b *batch) add(w *write) {
	b.writes = append(b.writes, w)
	if w.recurs() {
		b.awaited--
	}
}

// await has the batch wait for the writers of a flight that has been stored, for up to twice as long as that took.
func (b *batch) await(f flight) {
	returning := 0
	for _, w := range f.writes {
		if w.recurs() {
			returning++
		}
	}
	b.awaited = max(b.awaited, 0) + returning - returning/8
	b.closing.Reset(min(2*time.Since(f.sentAt), maxLinger))
}

// sendBatch sends what it can of the batch.
func (p *pipeline) sendBatch(connected bool) {
	b := &p.batch
	worthwhile := len(b.writes) >= b.least
	if connected && worthwhile {
		for ; b.staged < len(b.writes)-1; b.staged++ {
			p.publish(b.writes[b.staged], batchHeaders(b.writes, b.staged), false) // NATS refuses a batch with a gap
		}
	}
	waits := len(p.flights) > 0 || b.awaited > 0 && len(b.writes)+b.awaited >= b.least
	if len(b.writes) == 0 || connected && waits && len(b.writes) < maxInFlight/2 {
		return
	}
	writes := b.writes
	switch {
	case !connected:
		p.tryAgain(writes)
	case worthwhile:
		header := batchHeaders(writes, b.staged)
		header[batchCommitHeader] = []string{"1"}
		p.launch(writes, header)
	default:
		for i := range writes {
			p.launch(writes[i:i+1], nil)
		}
	}
	b.writes, b.staged, b.awaited = nil, 0, 0
}

func batchHeaders(writes []*write, i int) nats.Header {
	return nats.Header{batchIDHeader: {writes[0].id}, batchSeqHeader: {strconv.Itoa(i + 1)}}
}
