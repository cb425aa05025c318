package store

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/mcp"
)

// maxSessionBytes bounds a session's capabilities, subscriptions and state bag together.
const maxSessionBytes = 256 << 10

// A session's subject holds hashes of its caller, so nobody else can even find it.
func (s *Store) sessionSubject(caller events.Caller, id string) string {
	return s.subject("session", token(caller.Tenant), token(caller.Subject), id)
}

func token(name string) string {
	if name == "" {
		return "_"
	}
	return calls.Digest(name)[:16]
}

// LoadSession returns a session's events, and the sequence that its next write must name.
func (s *Store) LoadSession(ctx context.Context, caller events.Caller, id string) ([]events.Event, uint64, error) {
	st, err := s.opened()
	if err != nil {
		return nil, 0, err
	}
	msg, err := s.last(ctx, st.sessions, s.sessionSubject(caller, id), s.subject("session", "absent"))
	if err != nil {
		return nil, 0, err
	}
	evs, err := events.ReadRecord(msg.Data)
	if err != nil {
		return nil, 0, Unreadable{err}
	}
	return evs, msg.Sequence, nil
}

// SaveSession replaces the events stored at after. They expire if nothing replaces them in turn.
func (s *Store) SaveSession(ctx context.Context, caller events.Caller, id string, after uint64, evs []events.Event) (uint64, error) {
	st, err := s.opened()
	if err != nil {
		return 0, err
	}
	if err := s.raiseFormatFor(ctx, evs); err != nil {
		return 0, err
	}
	data := events.AppendRecord(nil, evs)
	if limit := min(maxSessionBytes, s.chunkSize()); len(data) > limit {
		return 0, mcp.Errorf(mcp.CodeLimit, "the session's state and subscriptions would take %d bytes, and the limit is %d", len(data), limit)
	}
	if after == 0 {
		if err := s.roomFor("sessions", s.sessionBytes.Load()); err != nil {
			return 0, err
		}
		s.sessionBytes.Add(int64(len(data)))
	}
	// A session in use is written again once an eighth of its idle time has passed.
	msg := &nats.Msg{Subject: s.sessionSubject(caller, id), Header: replacing(s.cfg.SessionIdle + s.cfg.SessionIdle/4), Data: data}
	if after == 0 {
		delete(msg.Header, jetstream.MsgRollup)
	}
	seq, err := s.append(ctx, st.sessions, msg, after, whileReachable)
	if err == nil && after == 0 {
		s.sessions.Add(1) // only now, or a poll that overtook the write would undo it
	}
	return seq, err
}

// RemoveSession deletes a session. A node that still has a copy can write it no more.
func (s *Store) RemoveSession(ctx context.Context, caller events.Caller, id string) error {
	return s.purgeSessions(ctx, s.sessionSubject(caller, id))
}

// RemoveSessions deletes the sessions of a tenant, of a subject, or of a subject in a tenant.
func (s *Store) RemoveSessions(ctx context.Context, tenant, subject string) error {
	orAny := func(name string) string {
		if name == "" {
			return "*"
		}
		return token(name)
	}
	return s.purgeSessions(ctx, s.subject("session", orAny(tenant), orAny(subject), "*"))
}

func (s *Store) purgeSessions(ctx context.Context, filter string) error {
	st, err := s.opened()
	if err != nil {
		return err
	}
	return s.retry(ctx, whileReachable, func(ctx context.Context) error { return st.sessions.Purge(ctx, jetstream.WithPurgeSubject(filter)) })
}

// sessionCounts remembers what the store said of each tenant and caller, because
// asking costs it a walk over their sessions.
type sessionCounts struct {
	mu      sync.Mutex
	since   time.Time
	matches map[string]int // by filter
}

// RoomForSession reports whether a subject, or with none its whole tenant, has fewer sessions than limit,
// and counts one more if so. Nodes that open sessions at once may overshoot by a second's worth.
func (s *Store) RoomForSession(ctx context.Context, tenant, subject string, limit int) (bool, error) {
	st, err := s.opened()
	if err != nil || s.sessions.Load() < int64(limit) {
		return err == nil, err
	}
	filter := s.subject("session", token(tenant), "*", "*")
	if subject != "" {
		filter = s.sessionSubject(events.Caller{Tenant: tenant, Subject: subject}, "*")
	}
	c := &s.counts
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.since) > pollEvery {
		c.since, c.matches = time.Now(), map[string]int{}
	}
	count, known := c.matches[filter]
	if !known {
		count, err = s.countSessions(ctx, st.sessions, filter)
		if err != nil {
			return false, err
		}
	}
	c.matches[filter] = min(count+1, limit)
	return count < limit, nil
}

// countSessions makes its own request, since nats.go would fetch every subject.
func (s *Store) countSessions(ctx context.Context, stream jetstream.Stream, filter string) (int, error) {
	// With an offset past the end, the reply has the total and none of the subjects.
	request := fmt.Appendf(nil, `{"subjects_filter":%q,"offset":%d}`, filter, math.MaxInt32)
	var info struct {
		Total int
		Error *jetstream.APIError
	}
	err := s.retry(ctx, whileReachable, func(ctx context.Context) error {
		reply, err := s.cfg.Conn.RequestWithContext(ctx, s.cfg.apiPrefix()+"STREAM.INFO."+stream.CachedInfo().Config.Name, request)
		if err != nil {
			return err
		}
		info.Error = nil
		if err := json.Unmarshal(reply.Data, &info); err != nil || info.Error == nil {
			return err
		}
		return info.Error
	})
	return info.Total, err
}
