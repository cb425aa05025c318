//go:build !nofence

package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/test/testbed"
)

// A replacedLeader is first to answer some reads, and has nothing.
type replacedLeader struct {
	jetstream.Stream
	answers int
}

func (l *replacedLeader) GetLastMsgForSubject(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	if l.answers > 0 {
		l.answers--
		return nil, jetstream.ErrMsgNotFound
	}
	return l.Stream.GetLastMsgForSubject(ctx, subject)
}

func TestTheFenceOnThreeReplicas(t *testing.T) {
	urls := servers(t, 3)
	a, b, c := open(t, urls[0], "a"), open(t, urls[1], "b"), open(t, urls[2], "c")
	if replicas := a.streams.Load().calls[0].CachedInfo().Config.Replicas; replicas != 3 {
		t.Fatalf("the journals have %d replicas", replicas)
	}

	t.Run("a replaced leader cannot hide a journal", func(t *testing.T) {
		call := newCall(t)
		if _, err := c.Head(t.Context(), call); !errors.Is(err, ErrNotFound) {
			t.Fatalf("before the first write the head is %v", err)
		}
		want, journals := a.write(t, call, Head{}, &events.Started{}), c.streams.Load().calls[0]
		journals.Stream = &replacedLeader{Stream: journals.Stream, answers: 2}
		if got, err := c.Head(t.Context(), call); err != nil || got != want {
			t.Errorf("the head is %+v, %v; want %+v", got, err, want)
		}
	})

	t.Run("of racing writers one wins", func(t *testing.T) {
		call := newCall(t)
		head, want := a.write(t, call, Head{}, &events.Started{}), record(&events.Started{})
		for range 2 * shortJournal {
			var racing sync.WaitGroup
			won := make(chan Head, 3)
			for _, n := range []*node{a, b, c} {
				racing.Go(func() {
					next, err := n.Append(t.Context(), call, head.Seq, record(&events.Claimed{Node: n.cfg.Node}), Index{Node: n.cfg.Node}, 0)
					if err == nil {
						won <- next
					} else if !errors.Is(err, ErrFenced) {
						t.Error(err)
					}
				})
			}
			racing.Wait()
			if len(won) != 1 {
				t.Fatalf("%d writers won", len(won))
			}
			head = <-won
			want = append(want, record(&events.Claimed{Node: head.Node})...)
		}
		if got, end := c.read(t, call); !reflect.DeepEqual(got, want) || end != head {
			t.Errorf("the journal has %d events and ends at %+v, want the winners' %d and %+v", len(got), end, len(want), head)
		}
	})

	t.Run("a write whose ack is lost is stored once", func(t *testing.T) {
		call := newCall(t)
		head := a.write(t, call, Head{}, &events.Started{})
		a.loseAck.Store(new(func() {}))
		head = a.write(t, call, head, &events.Exposed{})
		if got, end := b.read(t, call); len(got) != 2 || end != head || a.loseAck.Load() != nil {
			t.Errorf("the journal has %d events and ends at %+v, want 2 and %+v", len(got), end, head)
		}
	})

	t.Run("a writer that dies between chunks leaves a call that needs an owner", func(t *testing.T) {
		call, dying := newCall(t), open(t, urls[0], "dying")
		head := dying.write(t, call, Head{}, &events.Started{})
		dying.loseAck.Store(new(func() { _ = dying.Close() }))
		large := &events.Finished{Result: bytes.Repeat([]byte("1"), 3<<19)}
		if _, err := dying.Append(t.Context(), call, head.Seq, record(&events.Started{}, large), Index{Finished: true}, time.Hour); err == nil {
			t.Fatal("the write succeeded")
		}
		got, end := b.read(t, call)
		if len(got) != 1 || end.Seq <= head.Seq || end.Finished || end.Due != 0 {
			t.Fatalf("the journal has %d events and ends at %+v", len(got), end)
		}
		_, err := b.Append(t.Context(), call, b.write(t, call, end, &events.Claimed{}).Seq, record(&events.Started{}, large), Index{Finished: true}, time.Hour)
		must(t, err)
		got, end = c.read(t, call)
		if !reflect.DeepEqual(got, record(&events.Started{}, large)) || !end.Finished || end.Due == 0 {
			t.Errorf("the journal has %d events and ends at %+v", len(got), end)
		}
	})

	t.Run("the last record replaces the journal, expires, and lets no stale owner back", func(t *testing.T) {
		call := newCall(t)
		stale := a.write(t, call, Head{}, &events.Started{}, &events.Exposed{})
		_, err := b.Append(t.Context(), call, stale.Seq, record(&events.Started{}, &events.Finished{}), Index{Finished: true}, time.Second)
		must(t, err)
		must(t, testbed.Eventually(t.Context(), func() error {
			if _, err := c.get(t.Context(), c.streams.Load().ofCall(call), c.callSubject(call), 1); !errors.Is(err, ErrNotFound) {
				return fmt.Errorf("the subject is not empty: %w", err)
			}
			return nil
		}))
		if _, err := a.Append(t.Context(), call, stale.Seq, record(&events.Exposed{}), Index{}, 0); !errors.Is(err, ErrFenced) {
			t.Errorf("the stale owner's write: %v", err)
		}
	})
}

func TestADamagedJournalFailsItsOwnCallOnly(t *testing.T) {
	n := open(t, servers(t, 1)[0], "a")
	damaged, sound := newCall(t), "sound"
	n.write(t, damaged, Head{}, &events.Started{})
	_, err := n.js.Publish(t.Context(), n.callSubject(damaged), []byte{0xdd})
	must(t, err)
	n.write(t, sound, Head{}, &events.Started{})

	heads, err := n.heads(t.Context())
	must(t, err)
	if _, _, err := n.Load(t.Context(), damaged, heads[damaged]); !errors.As(err, new(Unreadable)) || len(heads) != 2 {
		t.Errorf("of %d journals, the damaged one gave %v", len(heads), err)
	}
	must(t, n.Erase(t.Context(), damaged))
	if _, err := n.Events(t.Context(), damaged); !errors.Is(err, ErrNotFound) {
		t.Errorf("after its erasure: %v", err)
	}
	if evs, _ := n.read(t, sound); len(evs) != 1 {
		t.Errorf("the sound one has %d events", len(evs))
	}
}

func TestAFullStoreRefusesNewCallsAndLetsOpenOnesEnd(t *testing.T) {
	n := open(t, servers(t, 1)[0], "a")
	n.cfg.JournalBytes = 1000
	must(t, n.Open(t.Context()))
	if err := n.Writable(); err != nil {
		t.Fatal(err)
	}
	call := newCall(t)
	head := n.write(t, call, Head{}, &events.Started{Args: make([]byte, 5000)})
	must(t, n.poll(t.Context()))
	if n.Writable() == nil {
		t.Error("the store takes new calls beyond its size")
	}
	_, err := n.Append(t.Context(), call, head.Seq, record(&events.Started{}, &events.Finished{}), Index{Finished: true}, time.Hour)
	must(t, err)
	must(t, n.poll(t.Context()))
	if n.Writable() != nil {
		t.Error("the call's end made no room")
	}
}

func TestASessionIsFencedAndItsCallersAlone(t *testing.T) {
	n, ctx, ann := open(t, servers(t, 1)[0], "a"), t.Context(), events.Caller{Tenant: "a.*", Subject: "ann >"}
	first, err := n.SaveSession(ctx, ann, "id", 0, record(&events.SessionOpened{}))
	must(t, err)
	second, err := n.SaveSession(ctx, ann, "id", first, record(&events.SessionOpened{}, &events.Subscribed{}))
	must(t, err)
	if _, err := n.SaveSession(ctx, ann, "id", first, nil); !errors.Is(err, ErrFenced) {
		t.Errorf("a stale copy's write: %v", err)
	}
	if _, _, err := n.LoadSession(ctx, events.Caller{Tenant: "a.b", Subject: ann.Subject}, "id"); !errors.Is(err, ErrNotFound) {
		t.Errorf("another tenant's read: %v", err)
	}
	must(t, n.RemoveSessions(ctx, ann.Tenant, ""))
	if _, err := n.SaveSession(ctx, ann, "id", second, nil); !errors.Is(err, ErrFenced) {
		t.Errorf("a write after its erasure: %v", err)
	}
}
