package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/events"
)

const pullBytes = 4 << 20

// get returns the first message of subject from seq on, or with seq 0 its last.
func (s *Store) get(ctx context.Context, stream jetstream.Stream, subject string, seq uint64) (msg *jetstream.RawStreamMsg, err error) {
	err = s.retry(ctx, whileReachable, func(ctx context.Context) error {
		msg, err = getOnce(ctx, stream, subject, seq)
		return err
	})
	return msg, err
}

// last returns the last message of subject, and [ErrNotFound] only if there truly is none.
//
// A leader that has been replaced answers reads until it finds that out, and lacks all that is newer.
// It can store nothing, though. So an absence is confirmed by a write that NATS takes only if subject
// is empty. That goes to spare, a subject of the same stream, and passes for an erased journal.
func (s *Store) last(ctx context.Context, stream jetstream.Stream, subject, spare string) (msg *jetstream.RawStreamMsg, err error) {
	err = s.retry(ctx, whileReachable, func(ctx context.Context) error {
		msg, err = getOnce(ctx, stream, subject, 0)
		if !errors.Is(err, ErrNotFound) || stream.CachedInfo().Config.Replicas == 1 {
			return err
		}
		proof := &nats.Msg{Subject: spare, Header: replacing(time.Second)}
		proof.Header[indexHeader] = (&Index{Finished: true, Erased: true}).header()
		proof.Header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, subject)
		proof.Header.Set(jetstream.ExpectedLastSubjSeqHeader, "0")
		_, err := s.publish(ctx, proof)
		return cmp.Or(s.growIfFull(ctx, stream, err), ErrNotFound)
	})
	return msg, err
}

func getOnce(ctx context.Context, stream jetstream.Stream, subject string, seq uint64) (msg *jetstream.RawStreamMsg, err error) {
	if seq == 0 {
		msg, err = stream.GetLastMsgForSubject(ctx, subject)
	} else {
		msg, err = stream.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(subject))
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, ErrNotFound
	}
	return msg, err
}

// scan yields the messages that a stream holds on subject from seq on, to the last it has now.
func (s *Store) scan(ctx context.Context, stream jetstream.Stream, subject string, seq uint64, headersOnly bool, yield func(msg jetstream.Msg, seq uint64) bool) error {
	info, err := s.awaitInfo(ctx, stream)
	if err != nil || info.State.Msgs == 0 {
		return err
	}
	var next error
	err = s.consume(ctx, stream, subject, seq, headersOnly, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
		if !yield(msg, meta.Sequence.Stream) || meta.Sequence.Stream >= info.State.LastSeq {
			return false
		}
		if meta.NumPending == 0 { // that count lags behind the stream, so only the leader can say that nothing follows
			_, next = s.get(ctx, stream, subject, meta.Sequence.Stream+1)
		}
		return next == nil
	})
	return cmp.Or(err, ignore(next, ErrNotFound))
}

// awaitInfo asks again after silence. A request that went to a server as it died would otherwise use up all of a scan's time.
func (s *Store) awaitInfo(ctx context.Context, stream jetstream.Stream) (info *jetstream.StreamInfo, err error) {
	err = s.retry(ctx, untilAnswered, func(ctx context.Context) error {
		info, err = s.info(ctx, stream)
		return err
	})
	return info, err
}

// consume yields messages until it is told to stop, or none has come for a while and the leader has none.
func (s *Store) consume(ctx context.Context, stream jetstream.Stream, subject string, seq uint64, headersOnly bool, yield func(jetstream.Msg, *jetstream.MsgMetadata) bool) error {
	var consumer jetstream.Consumer
	err := s.retry(ctx, untilAnswered, func(ctx context.Context) (err error) {
		consumer, err = stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
			FilterSubjects: []string{subject}, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: max(seq, 1),
			HeadersOnly: headersOnly, InactiveThreshold: 10 * time.Second, MaxResetAttempts: 3,
		})
		return err
	})
	if err != nil {
		return err
	}
	defer discard(ctx, stream, consumer)
	msgs, err := consumer.Messages(pullLimit(consumer))
	if err != nil {
		return err
	}
	defer msgs.Stop()
	for {
		wait, cancel := context.WithTimeout(ctx, attemptTimeout)
		msg, err := msgs.Next(jetstream.NextContext(wait))
		cancel()
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			// The last messages may have expired since the scan began.
			if _, err := s.get(ctx, stream, subject, max(seq, 1)); err != nil {
				return ignore(err, ErrNotFound)
			}
			continue
		}
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		seq = meta.Sequence.Stream + 1
		if !yield(msg, meta) {
			return nil
		}
	}
}

// readThrough is for a reader that must miss no message up to the sequence *last, which yield may raise.
// It goes on after an election. Only the leader can tell it that nothing follows, since a consumer
// may be on a follower, and its count of pending messages lags behind the stream in any case.
func (s *Store) readThrough(ctx context.Context, stream jetstream.Stream, seq uint64, last *uint64, yield func(msg jetstream.Msg, seq uint64, stored events.Time) error) error {
	_, stop := s.get(ctx, stream, ">", seq)
	for movedAt := time.Now(); stop == nil; {
		err := s.consume(ctx, stream, ">", seq, false, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
			stop = yield(msg, meta.Sequence.Stream, events.Time(meta.Timestamp.UnixNano()))
			seq, movedAt = meta.Sequence.Stream+1, time.Now()
			if stop == nil && seq <= *last && meta.NumPending == 0 {
				_, stop = s.get(ctx, stream, ">", seq)
			}
			return stop == nil && seq <= *last
		})
		if err == nil {
			break
		}
		if ctx.Err() != nil || time.Since(movedAt) > Patience {
			return fmt.Errorf("the store did not answer in time: %w", err)
		}
		time.Sleep(retryPause)
	}
	return ignore(stop, ErrNotFound)
}

// pullLimit bounds what one pull brings. With bytes alone nats.go asks for a million messages, and
// a NATS with max_request_batch refuses each such pull in a way that nats.go does not report.
func pullLimit(consumer jetstream.Consumer) jetstream.PullMessagesOpt {
	if most := consumer.CachedInfo().Config.MaxRequestBatch; most > 0 {
		return jetstream.PullMaxMessagesWithBytesLimit(min(most, jetstream.DefaultMaxMessages), pullBytes)
	}
	return jetstream.PullMaxBytes(pullBytes)
}

// discard deletes a consumer without waiting for it to lapse, since NATS allows a stream only a thousand.
func discard(ctx context.Context, stream jetstream.Stream, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	_ = stream.DeleteConsumer(ctx, consumer.CachedInfo().Name) // it then lapses after all
}

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
