package store

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/internal/encoding/rawjson"
	"github.com/callstead/callstead/internal/protocol/wire"
)

// writeHeader names a write, so that its writer knows it again when the ack was lost.
const writeHeader = "Callstead-Write"

// The codes of a failed expectation. A replicated stream gives the second to a
// write that it could not check, even from a strictly serial writer.
const (
	codeWrongLast       = 10071
	codeWrongLastOnRaft = 10164
)

// codeCopyInProgress says that an earlier copy of a message with an id is still being stored.
const codeCopyInProgress = 10158

// replacing returns the headers of a message that removes the earlier ones of
// its subject, and is itself removed after keep, unless that is 0.
func replacing(keep time.Duration) nats.Header {
	header := nats.Header{}
	setReplacing(header, keep)
	return header
}

func setReplacing(header nats.Header, keep time.Duration) {
	header[jetstream.MsgRollup] = []string{jetstream.MsgRollupSubject}
	if keep > 0 {
		header[jetstream.MsgTTLHeader] = []string{strconv.FormatInt(int64((keep+time.Second-1)/time.Second), 10)}
	}
}

// fence adds the headers of a write that NATS must store only if the last message of its
// subject has sequence after (0 for none). This check is the only fence that Callstead has.
func fence(header nats.Header, write string, after uint64) {
	values := []string{write, strconv.FormatUint(after, 10)}
	header[writeHeader] = values[:1]
	if fenced {
		header[jetstream.ExpectedLastSubjSeqHeader] = values[1:]
	}
}

// append stores msg behind the [fence], and returns its sequence. A message that has been tried before keeps its name.
func (s *Store) append(ctx context.Context, stream jetstream.Stream, msg *nats.Msg, after uint64, p policy) (seq uint64, err error) {
	write := msg.Header.Get(writeHeader)
	unsure := write != ""
	if !unsure {
		write = s.writeID()
	}
	fence(msg.Header, write, after)
	err = s.retry(ctx, p, func(ctx context.Context) error {
		seq, err = s.publish(ctx, msg)
		refusal, refused := errors.AsType[*jetstream.APIError](err)
		if !refused {
			unsure = unsure || !errors.Is(err, nats.ErrDisconnected)
			return err
		}
		if refusal.ErrorCode != codeWrongLast && refusal.ErrorCode != codeWrongLastOnRaft {
			return s.growIfFull(ctx, stream, err)
		}
		switch last, readErr := getOnce(ctx, stream, msg.Subject, 0); {
		case errors.Is(readErr, ErrNotFound) && after == 0:
			return err
		case errors.Is(readErr, ErrNotFound) && unsure && indexOf(msg.Header).Finished && msg.Header.Get(jetstream.MsgTTLHeader) != "":
			return nil // an earlier copy of a last record was stored, and has expired since
		case errors.Is(readErr, ErrNotFound):
			return ErrFenced
		case readErr != nil:
			return readErr
		case last.Header.Get(writeHeader) == write:
			seq = last.Sequence
			return nil
		case last.Sequence == after:
			return err
		case last.Sequence < after:
			return endLost{Head{Index: indexOf(last.Header), Seq: last.Sequence}}
		}
		return ErrFenced
	})
	return seq, err
}

func (s *Store) publish(ctx context.Context, msg *nats.Msg) (uint64, error) {
	reply, err := s.cfg.Conn.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return 0, err
	}
	return sequenceIn(reply.Data)
}

// sequenceIn reads JetStream's acknowledgement of a message.
func sequenceIn(ack []byte) (uint64, error) {
	if rawjson.Check(ack) == nil && rawjson.Get(ack, "error") == nil {
		return strconv.ParseUint(string(rawjson.Get(ack, "seq")), 10, 64)
	}
	var refusal struct{ Error jetstream.APIError }
	if err := json.Unmarshal(ack, &refusal); err != nil {
		return 0, err
	}
	return 0, &refusal.Error
}

func (s *Store) chunkSize() int { return wire.ChunkSize(s.cfg.Conn.MaxPayload()) }

// writeID returns a name that no other write of any node has.
func (s *Store) writeID() string { return s.cfg.Node + "." + strconv.FormatUint(s.writes.Add(1), 36) }
