package runner

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
)

// An owner takes a run's frames, and counts the slots that it holds.
type owner struct {
	frames chan wire.Frame
	slots  int
}

func (o *owner) Send(frame wire.Frame)   { o.frames <- frame }
func (o *owner) Acquire(<-chan struct{}) { o.slots++ }
func (o *owner) Release()                { o.slots-- }

func execute(handler Handler) (*Run, *owner) {
	o := &owner{frames: make(chan wire.Frame, 16), slots: 1}
	r := NewRun(context.Background(), wire.Frame{Call: "call", Attempt: 1, Body: &wire.Start{}}, o, o)
	go r.Execute(handler, slog.New(slog.DiscardHandler))
	synctest.Wait()
	return r, o
}

func deliver(r *Run, id uint64, body wire.Body) {
	r.Deliver(wire.Frame{ID: id, Body: body})
	synctest.Wait()
}

func TestANewOwnerIsToldOfARunningStepAndThenOfTheResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keys []string
		r, _ := execute(func(r *Run) *wire.Return {
			_, _ = r.Step("pay", false, func(key string) events.Result { keys = append(keys, key); return events.Result{} })
			return &wire.Return{}
		})
		deliver(r, 1, &wire.Reply{Run: true})
		deliver(r, 1, &wire.Reply{Run: true}) // the second owner's
		if open := r.Unanswered(); len(open) != 2 || open[1].Body.(*wire.Record).Name != "pay" || len(keys) != 1 || keys[0] != "call/pay#0" {
			t.Fatalf("the step ran under the keys %q, and the open requests are %+v", keys, open)
		}
		deliver(r, 2, &wire.Reply{})
		if open := r.Unanswered(); len(open) != 1 || open[0].Body != r.returned {
			t.Errorf("after its return, the run has %+v", open)
		}
	})
}

func TestAHandlerThatIgnoresItsSuspensionRecordsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sleepErr, stepErr error
		r, o := execute(func(r *Run) *wire.Return {
			sleepErr = r.Sleep(time.Hour)
			_, stepErr = r.Step("late", false, nil)
			return &wire.Return{}
		})
		<-o.frames
		if o.slots != 0 {
			t.Errorf("it holds %d slots while it sleeps", o.slots)
		}
		deliver(r, 0, &wire.Stop{})
		if !errors.Is(sleepErr, ErrStopped) || !errors.Is(stepErr, ErrStopped) || len(o.frames) != 0 || o.slots != 0 {
			t.Errorf("it got %v and %v, sent %d frames and holds %d slots", sleepErr, stepErr, len(o.frames), o.slots)
		}
	})
}

func TestALogLineKeepsItsPositionWhenAReplaySkipsAStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lastPosition := func(replay bool) (position uint64) {
			r, o := execute(func(r *Run) *wire.Return {
				_, _ = r.Step("chatty", false, func(string) events.Result { r.Log(1, "", nil); return events.Result{} })
				r.Log(1, "", nil)
				return &wire.Return{}
			})
			deliver(r, 1, &wire.Reply{Run: !replay})
			deliver(r, 2, &wire.Reply{})
			for len(o.frames) > 0 {
				if line, ok := (<-o.frames).Body.(*wire.Log); ok {
					position = line.Position
				}
			}
			return position
		}
		if first, replayed := lastPosition(false), lastPosition(true); first == 0 || first != replayed {
			t.Errorf("the line was at %d, and on the replay at %d", first, replayed)
		}
	})
}

func TestAPanicEndsTheCallAndKeepsItsCauseFromTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, o := execute(func(*Run) *wire.Return { panic("secret") })
		if err := (<-o.frames).Body.(*wire.Return).Error; err == nil || strings.Contains(err.Message, "secret") || o.slots != 0 {
			t.Errorf("it returned %v, and holds %d slots", err, o.slots)
		}
	})
}

func TestAPermitIsForTheNextStepOnlyAndCountsFromItsRecord(t *testing.T) {
	for name, tt := range map[string]struct {
		replyAfter  time.Duration
		between     func(*Run)
		once, begun bool
	}{
		"in time":               {begun: true},
		"with a late reply":     {replyAfter: 100 * time.Millisecond},
		"at most once":          {once: true},
		"after a cancel":        {between: func(r *Run) { r.Deliver(wire.Frame{Body: &wire.Cancel{}}) }},
		"after another request": {between: func(r *Run) { _, _ = r.open(wire.Frame{Body: &wire.Task{}}, false) }},
	} {
		synctest.Test(t, func(t *testing.T) {
			ran := 0
			do := func(string) events.Result { ran++; return events.Result{} }
			r, _ := execute(func(r *Run) *wire.Return {
				_, _ = r.Step("first", false, do)
				if tt.between != nil {
					tt.between(r)
				}
				_, _ = r.Step("second", tt.once, do)
				return &wire.Return{}
			})
			deliver(r, 1, &wire.Reply{Run: true})
			time.Sleep(tt.replyAfter)
			deliver(r, 2, &wire.Reply{PermitMS: 100})
			if begun := ran == 2; begun != tt.begun {
				t.Errorf("%s: whether the second step ran unasked is %v", name, begun)
			}
			deliver(r, 0, &wire.Stop{})
		})
	}
}
