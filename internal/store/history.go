package store

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/codec"
)

// History is a stream of packs. A pack is a run of records, each holding all
// events of one finished call. It is written behind the calls' replies.
const (
	// HistoryDelay is the longest that a finished call waits for its pack to be written.
	HistoryDelay = 200 * time.Millisecond

	// maxRecord bounds one call. A pack may be as large as a chunk of a journal:
	// to write one stalls a call, so that had better be rare.
	maxRecord = 128 << 10
	// maxPacks bounds what waits while the store is away. Beyond it the oldest are dropped.
	maxPacks   = 32
	sparePacks = 2
	// A pack of compressFrom bytes or more is stored in S2's block format, and says so in a header.
	// Its calls are so alike that this costs less than JetStream would spend on the bytes.
	compressFrom   = 16 << 10
	encodingHeader = "Callstead-Encoding"
	// window is how many packs are read at a time.
	window = 16
)

type history struct {
	mu      sync.Mutex
	pack    []byte
	full    [][]byte
	spare   [][]byte
	dropped int
	wake    chan struct{}
	// packSize is learnt at each flush, since asking the connection may block.
	packSize int
	// flushing keeps the packs in order.
	flushing sync.Mutex
}

// Archive adds a finished call to history. It never blocks.
func (s *Store) Archive(evs []events.Event) {
	buffer := newRecordBuffer()
	defer buffer.free()
	buffer.b = historyRecord(buffer.b, evs)
	record := buffer.b

	h := &s.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.pack)+len(record) > max(h.packSize, maxRecord) {
		h.seal()
		select {
		case h.wake <- struct{}{}:
		default:
		}
	}
	h.pack = append(h.pack, record...)
}

func (h *history) seal() {
	if len(h.pack) == 0 {
		return
	}
	if h.full = append(h.full, h.pack); len(h.full) > maxPacks {
		h.full = slices.Delete(h.full, 0, 1)
		h.dropped++
	}
	if h.pack = nil; len(h.spare) > 0 {
		h.pack, h.spare = h.spare[len(h.spare)-1], h.spare[:len(h.spare)-1]
	}
}

func (s *Store) writeHistory(ctx context.Context) {
	tick := time.NewTicker(HistoryDelay)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-s.history.wake:
		case <-ctx.Done():
			return
		}
		_ = s.FlushHistory(ctx) // the packs stay for the next round
	}
}

// FlushHistory writes the calls that this node has archived so far.
func (s *Store) FlushHistory(ctx context.Context) error {
	h := &s.history
	h.flushing.Lock()
	defer h.flushing.Unlock()
	packSize := s.chunkSize()
	h.mu.Lock()
	h.packSize = packSize
	h.seal()
	packs, dropped := h.full, h.dropped
	h.full, h.dropped = nil, 0
	h.mu.Unlock()
	if dropped > 0 {
		s.cfg.Log.Warn("the store fell behind, so some history was dropped", "packs", dropped)
	}
	for i, pack := range packs {
		err := s.publishPack(ctx, pack)
		h.mu.Lock()
		if err != nil {
			h.full = append(packs[i:], h.full...)
			h.mu.Unlock()
			return err
		}
		if len(h.spare) < sparePacks {
			h.spare = append(h.spare, pack[:0])
		}
		h.mu.Unlock()
	}
	return nil
}

func (s *Store) publishPack(ctx context.Context, pack []byte) error {
	id := s.cfg.Node + "." + strconv.FormatUint(s.writes.Add(1), 36)
	msg := &nats.Msg{Subject: s.subject("history"), Header: nats.Header{jetstream.MsgIDHeader: {id}}, Data: pack}
	if len(pack) >= compressFrom {
		buffer := newRecordBuffer()
		defer buffer.free()
		buffer.b = s2.Encode(buffer.b[:cap(buffer.b)], pack)
		msg.Header[encodingHeader], msg.Data = []string{"s2"}, buffer.b
	}
	return s.retry(ctx, whileReachable, func(ctx context.Context) error {
		_, err := s.publish(ctx, msg)
		var refusal *jetstream.APIError
		if errors.Is(err, nats.ErrMaxPayload) || (errors.As(err, &refusal) && refusal.Code < 500 && refusal.ErrorCode != codeCopyInProgress) {
			s.cfg.Log.Warn("the store refused some history", "cause", err)
			return nil
		}
		return err
	})
}

// History yields the finished calls whose records contain the given text, the latest first.
func (s *Store) History(ctx context.Context, containing string) iter.Seq2[[]events.Event, error] {
	return func(yield func([]events.Event, error) bool) {
		err := s.packs(ctx, func(pack []byte, _ uint64) bool {
			for _, record := range slices.Backward(records(pack)) {
				if !bytes.Contains(record, []byte(containing)) {
					continue
				}
				// An unreadable record hides its own call only.
				if evs, err := events.ReadRecord(record); err == nil && started(evs) != nil && !yield(evs, nil) {
					return false
				}
			}
			return true
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// EraseHistory removes the calls that match, and overwrites the packs that held them.
func (s *Store) EraseHistory(ctx context.Context, match func(*events.Started) bool) error {
	var failure error
	err := s.packs(ctx, func(pack []byte, seq uint64) bool {
		var kept []byte
		for _, record := range records(pack) {
			if evs, _ := events.ReadRecord(record); started(evs) == nil || !match(started(evs)) {
				kept = append(kept, record...)
			}
		}
		if len(kept) == len(pack) {
			return true
		}
		if len(kept) > 0 {
			failure = s.publishPack(ctx, kept)
		}
		if failure == nil {
			failure = s.streams.Load().history.SecureDeleteMsg(ctx, seq)
		}
		return failure == nil
	})
	return errors.Join(err, failure)
}

// packs yields the stored packs, the latest first.
func (s *Store) packs(ctx context.Context, yield func(pack []byte, seq uint64) bool) error {
	st, err := s.opened()
	if err == nil {
		err = s.FlushHistory(ctx)
	}
	if err != nil {
		return err
	}
	state, err := s.state(ctx, st.history)
	for end := state.LastSeq; err == nil && state.Msgs > 0 && end >= state.FirstSeq; {
		start := end - min(window-1, end-state.FirstSeq)
		var packs [window][]byte
		err = s.scan(ctx, st.history, ">", start, false, func(msg jetstream.Msg, seq uint64) bool {
			if seq <= end {
				packs[seq-start] = unpack(msg)
			}
			return seq < end
		})
		for i, pack := range slices.Backward(packs[:]) {
			if pack != nil && !yield(pack, start+uint64(i)) {
				return nil
			}
		}
		end = start - 1
	}
	return err
}

// unpack returns a damaged pack as it is, which makes it one unreadable record.
func unpack(msg jetstream.Msg) []byte {
	if size, err := s2.DecodedLen(msg.Data()); msg.Headers().Get(encodingHeader) == "s2" && err == nil && size <= 8*maxRecord {
		if pack, err := s2.Decode(nil, msg.Data()); err == nil {
			return pack
		}
	}
	return msg.Data()
}

// records cuts a pack up. Whatever follows damage is one last, unreadable record.
func records(pack []byte) (all [][]byte) {
	for len(pack) > 0 {
		record, rest, err := codec.Next(pack)
		if err != nil {
			return append(all, pack)
		}
		all, pack = append(all, record), rest
	}
	return all
}

func started(evs []events.Event) *events.Started {
	if len(evs) == 0 {
		return nil
	}
	s, _ := evs[0].Body.(*events.Started)
	return s
}
