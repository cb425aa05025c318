package store

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/nats/receipts"
	"github.com/callstead/callstead/internal/test/testbed"
)

// batching opens a store whose streams take batches, as those of a node with --fsync do.
func batching(t *testing.T, url, name string) *node {
	n := open(t, url, name)
	n.cfg.Server, n.cfg.Fsync = "embedded", true
	must(t, n.Open(t.Context()))
	n.polledAt.Store(time.Now().Add(time.Hour).UnixNano())
	return n
}

// hold keeps a pipeline from starting, so that writes gather until the test runs it.
func hold(t *testing.T, p *pipeline) {
	must(t, testbed.Eventually(t.Context(), func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.running {
			return errors.New("the pipeline is running")
		}
		p.running = true
		return nil
	}))
}

// appendTogether makes the next write of each journal, all in one batch.
func (n *node) appendTogether(t *testing.T, ids []string, heads []Head) []error {
	p := n.streams.Load().calls[0].pipeline
	hold(t, p)
	errs := make([]error, len(ids))
	var writing sync.WaitGroup
	writing.Add(len(ids))
	for i, id := range ids {
		next := Write{Call: id, After: heads[i].Seq, Record: calls.Record{Events: record(&events.Started{Call: id})}, Index: Index{Node: n.cfg.Node}}
		n.Store.Write(t.Context(), next, func(head Head, err error) { heads[i], errs[i] = head, err; writing.Done() })
	}
	go p.run()
	writing.Wait()
	return errs
}

func manyCalls(count int) (ids []string) {
	for i := range count {
		ids = append(ids, calls.Digest(strconv.Itoa(i)))
	}
	return ids
}

func TestEachWriteOfABatchLearnsItsOwnSequenceAndKeepsItsFence(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			url := servers(t, size)[0]
			a, b := batching(t, url, "a"), open(t, url, "b")
			ids, heads := manyCalls(20), make([]Head, 20)
			wantHeads := func(from int, batched bool) {
				t.Helper()
				for i := from; i < len(ids); i++ {
					last, err := b.get(t.Context(), b.streams.Load().calls[0], b.callSubject(ids[i]), 0)
					must(t, err)
					if last.Sequence != heads[i].Seq || (batched && last.Header.Get(batchIDHeader) == "") {
						t.Errorf("journal %d ends at %d with %v, and its writer believes %d", i, last.Sequence, last.Header, heads[i].Seq)
					}
				}
			}
			must(t, errors.Join(a.appendTogether(t, ids, heads)...))
			wantHeads(0, true)

			a.loseAck.Store(new(func() {}))
			must(t, errors.Join(a.appendTogether(t, ids, heads)...))
			wantHeads(0, true)

			b.write(t, ids[0], heads[0], &events.Interrupted{})
			errs := a.appendTogether(t, ids, heads)
			if !errors.Is(errs[0], ErrFenced) {
				t.Errorf("the write of the replaced owner gave %v, want it fenced", errs[0])
			}
			must(t, errors.Join(errs[1:]...))
			wantHeads(1, false)
			if evs, _ := b.read(t, ids[1]); len(evs) != 3 {
				t.Errorf("three writes left %d events", len(evs))
			}
		})
	}
}

// joinTogether runs write for each key, so that all the join records meet in one batch.
func (n *node) joinTogether(t *testing.T, keys []string, write func(i int) error) []error {
	p := n.streams.Load().joins.pipeline
	hold(t, p)
	errs := make([]error, len(keys))
	var writing sync.WaitGroup
	for i := range keys {
		writing.Go(func() { errs[i] = write(i) })
	}
	must(t, testbed.Eventually(t.Context(), func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.queue) < len(keys) {
			return errors.New("some writes are still to come")
		}
		return nil
	}))
	go p.run()
	writing.Wait()
	return errs
}

func TestJoinRecordsShareABatchAndOnlyOneOfTwoUnderAKeyIsStored(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			a, ctx := batching(t, servers(t, size)[0], "a"), t.Context()
			ids, joins := manyCalls(20), make([]Join, 20)
			keys := slices.Clone(ids)
			save := func(i int) (err error) {
				joins[i], err = a.SaveJoin(ctx, keys[i], ids[i], 0)
				return err
			}
			wantStored := func(key string, want Join) {
				t.Helper()
				if got, err := a.LoadJoin(ctx, key); err != nil || got.Call != want.Call || want.Seq != 0 && got != want {
					t.Errorf("the store has %+v (%v), want %+v", got, err, want)
				}
			}
			must(t, errors.Join(a.joinTogether(t, keys, save)...))
			for i, key := range keys {
				wantStored(key, joins[i])
			}
			last, err := a.get(ctx, a.streams.Load().sessions, a.joinSubject(keys[0]), 0)
			if err != nil || last.Header.Get(batchIDHeader) == "" {
				t.Errorf("the record %+v (%v) came in no batch", last, err)
			}

			must(t, errors.Join(a.joinTogether(t, keys, func(i int) error { return a.RemoveJoin(ctx, keys[i], joins[i].Seq) })...))
			for i, key := range keys {
				wantStored(key, Join{})
				keys[i] = "pair" + strconv.Itoa(i/2)
			}

			errs := a.joinTogether(t, keys, save)
			for i := 0; i < len(keys); i += 2 {
				winner, loser := i, i+1
				if errs[winner] != nil {
					winner, loser = loser, winner
				}
				if errs[winner] != nil || !errors.Is(errs[loser], ErrFenced) {
					t.Errorf("two writes under one key gave %v and %v, want one fenced", errs[winner], errs[loser])
				}
				wantStored(keys[i], joins[winner])
			}
		})
	}
}

func TestANodeThatJoinsBatchesOnlyWhileTheStoreWaitsForItsDisk(t *testing.T) {
	url := servers(t, 1)[0]
	keeper, joined := batching(t, url, "a"), open(t, url, "b")
	for _, fsync := range []bool{true, false} {
		keeper.cfg.Fsync = fsync
		must(t, keeper.Open(t.Context()))
		must(t, joined.poll(t.Context()))
		if got := joined.streams.Load().calls[0].batches.Load(); got != fsync {
			t.Errorf("with fsync %v, batching is %v", fsync, got)
		}
	}
}

func TestTheNextStartRepeatsRollUpsThatALossOfPowerLeftHalfDone(t *testing.T) {
	url, ctx := servers(t, 1)[0], t.Context()
	a, ids := batching(t, url, "a"), manyCalls(3)
	st := a.streams.Load()
	var all []rollUp
	for _, id := range ids {
		log := record(&events.Started{Call: id}, &events.Finished{})
		first := a.write(t, id, Head{}, log[0].Body)
		last, err := a.await(ctx, Write{Call: id, After: first.Seq, Index: Index{Node: "a"}, Record: calls.Record{Log: log, Stored: 1, Events: log, Keep: time.Hour}})
		must(t, err)
		last.Due = events.Now().Add(time.Hour)
		all = append(all, rollUp{Call: id, After: last.Seq, Index: last.Index, Summary: events.AppendRecord(nil, log)})
	}
	must(t, a.writeNote(ctx, st, a.noteOf(all), whileReachable))
	// Of one journal nothing is left, of another only its start, and the third is whole.
	must(t, a.purge(ctx, st.calls[0], ids[0], all[0].After))
	must(t, st.calls[0].DeleteMsg(ctx, all[1].After))

	again := open(t, url, "a")
	again.cfg.Receipts = receipts.New(t.TempDir(), quiet)
	t.Cleanup(again.CloseReceipts)
	must(t, again.Open(ctx))
	for _, id := range ids {
		if evs, head := again.read(t, id); !head.Finished || len(evs) != 2 {
			t.Errorf("call %s has %d events and the head %+v, want it finished", id, len(evs), head)
		}
	}
	if note, err := again.get(ctx, st.calls[0], again.callSubject(noteCall), 0); err == nil && len(note.Data) > 0 {
		t.Error("the note is still there")
	}
}
