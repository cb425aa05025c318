package store

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/mcp"
)

// The journals have three limits. At Config.JournalBytes new calls are refused.
// At twice that, calls that have begun start no more work. A little further on,
// even what they have in hand waits. Claims, cancels and endings have no limit:
// they are what makes room, so the stream's own limit is raised for them if need be.
const (
	// headroom is what a stream takes beyond the second limit before its own is raised.
	headroom = 64 << 20
	// smallRecord covers any record that only says who owns a call, or why it waits.
	smallRecord = 1 << 10

	codeStoreFailed = 10077
)

// A shard is one stream of journals, or the stream that holds the join records.
type shard struct {
	jetstream.Stream
	// bytes is its size at the last poll, plus what this node has written since.
	bytes atomic.Int64
	// batches says that the stream took atomic batches at the last poll, as one does that waits for the disk.
	batches  atomic.Bool
	pipeline *pipeline
}

// Writable returns nil if a new journal may be opened.
func (s *Store) Writable() *mcp.Error {
	var used int64
	if st := s.streams.Load(); st != nil {
		for _, stream := range st.calls {
			used += stream.bytes.Load()
		}
	}
	return s.roomFor("calls", used)
}

func (s *Store) roomFor(what string, used int64) *mcp.Error {
	if err := s.Reachable(); err != nil {
		return err
	}
	if used >= s.cfg.JournalBytes {
		return mcp.Errorf(mcp.CodeUnavailable, "the store is full: its %s take %d bytes, and the limit is %d (--journal-size). Try again once some have ended",
			what, used, s.cfg.JournalBytes)
	}
	return nil
}

// Room returns nil if a call that has begun may start more work.
func (s *Store) Room(call string) *mcp.Error {
	st := s.streams.Load()
	if st == nil {
		return nil
	}
	return s.roomIn(st, st.ofCall(call))
}

// Full returns why some calls that have begun cannot go on, or nil.
func (s *Store) Full() *mcp.Error {
	if st := s.streams.Load(); st != nil {
		for _, stream := range st.calls {
			if err := s.roomIn(st, stream); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) roomIn(st *streams, stream *shard) *mcp.Error {
	if stream.bytes.Load() < s.share(len(st.calls)) {
		return nil
	}
	return mcp.Errorf(mcp.CodeUnavailable, "the store is full: journals take twice --journal-size, so calls wait for room. Cancel or erase some, or raise the limit")
}

// share is the second limit of one stream.
func (s *Store) share(shards int) int64 { return 2 * s.cfg.JournalBytes / int64(shards) }

// fits reports whether a write may go ahead, as it always may if its call is ending. That
// keeps a call with much work in hand from taking the room that others need in order to end.
func (s *Store) fits(w *write, ending *atomic.Bool) bool {
	st := s.streams.Load()
	if st == nil || w.index.Finished || len(w.data) <= smallRecord {
		return true
	}
	share := s.share(len(st.calls))
	return st.ofCall(w.call).bytes.Load() < share+min(share, headroom/2) || ending.Load()
}

func (s *Store) awaitRoom(w *write, ending *atomic.Bool) error {
	for !s.fits(w, ending) {
		select {
		case <-time.After(2 * retryPause):
		case <-w.ctx.Done():
			return w.ctx.Err()
		}
	}
	return nil
}

// growIfFull raises the limit of a stream of journals that has refused a message for its size.
func (s *Store) growIfFull(ctx context.Context, stream jetstream.Stream, err error) error {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	if _, journals := stream.(*shard); !journals || !refused || refusal.ErrorCode != codeStoreFailed || !strings.Contains(refusal.Description, "maximum bytes") {
		return err
	}
	info, failure := s.info(ctx, stream)
	if failure == nil {
		info.Config.MaxBytes = max(info.Config.MaxBytes, int64(info.State.Bytes)+headroom/4)
		_, failure = s.js.UpdateStream(ctx, info.Config)
	}
	return errors.Join(err, failure) // the message is then sent again
}
