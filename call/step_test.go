package call_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/call/calltest"
	"github.com/callstead/callstead/mcp"
)

func TestStepsInALoopRunOnceEachUnderTheirOwnKeys(t *testing.T) {
	var keys []string
	res := run(t, options{Replay: true}, func(c *call.Context) (got []int, _ error) {
		for row := range 3 {
			n, err := call.Step(c, "row", func(ctx context.Context) (int, error) {
				keys = append(keys, call.StepKey(ctx))
				c.Infof("inside")
				return len(keys), nil
			})
			if err != nil {
				return nil, err
			}
			got = append(got, n)
			c.Progress(float64(row), 3, "")
			c.Infof("outside")
		}
		return got, nil
	})
	equal(t, calltest.Value[[]int](t, res), []int{1, 2, 3})
	equal(t, []int{res.Attempts, len(res.Progress), len(res.Logs)}, []int{5, 3, 6})
	equal(t, len(keys) == 3 && keys[0] != keys[1] && keys[1] != keys[2], true)
}

func TestStepsRunInParallelAndTheHandlerGoesOnMeanwhile(t *testing.T) {
	inside(t, answers(calltest.Accept(true)), func(c *call.Context) {
		var started, done sync.WaitGroup
		asked := make(chan struct{})
		for i := range 3 {
			started.Add(1)
			done.Go(func() {
				is(t, call.Do(c, strconv.Itoa(i), func(context.Context) error { started.Done(); <-asked; return nil }), nil)
			})
		}
		started.Wait()
		is(t, call.Confirm(c, "Sure?"), nil)
		close(asked)
		done.Wait()
	})
}

func TestParallelStepsAreReplayed(t *testing.T) {
	var runs atomic.Int32
	res := run(t, options{Replay: true}, func(c *call.Context) (string, error) {
		var done sync.WaitGroup
		errs := make([]error, 4)
		for i := range errs {
			done.Go(func() { errs[i] = call.Do(c, strconv.Itoa(i), func(context.Context) error { runs.Add(1); return nil }) })
		}
		done.Wait()
		return "done", errors.Join(errs...)
	})
	equal(t, []any{res.Text(), runs.Load()}, []any{"done", int32(4)})
}

func TestAStepCanRecordNothingInside(t *testing.T) {
	inside(t, options{}, func(c *call.Context) {
		try := func(c *call.Context) {
			_, invoked := call.Invoke(c, "tool", nil)
			for _, err := range []error{call.Confirm(c, "?"), call.Sleep(c, 0), call.BeginTask(c), call.Do(c, "inner", nil), invoked} {
				is(t, err, call.ErrInStep)
			}
		}
		var deep func(depth int)
		deep = func(depth int) {
			if depth == 0 {
				try(c)
				return
			}
			deep(depth - 1)
		}
		is(t, call.Do(c, "outer", func(ctx context.Context) error {
			deep(200)
			var other sync.WaitGroup
			other.Go(func() { try(call.From(ctx)) })
			other.Wait()
			return nil
		}), nil)
	})
}

func TestTheFirstRunSeesWhatAReplayWould(t *testing.T) {
	type record struct{ Kept, lost int }
	inside(t, options{}, func(c *call.Context) {
		got, _ := call.Step(c, "value", func(context.Context) (record, error) { return record{1, 2}, nil })
		equal(t, got, record{Kept: 1})
		_, err := call.Step(c, "unfit", func(context.Context) (func(), error) { return func() {}, nil })
		says(t, err, `step "unfit" ran, but its value cannot be recorded`)

		through := func(err error, o ...call.StepOptions) error {
			return call.Do(c, "error", func(context.Context) error { return fmt.Errorf("bank: %w", err) }, o...)
		}
		for _, kept := range []error{call.ErrDeclined, call.ErrOutcomeUnknown, context.Canceled, context.DeadlineExceeded} {
			is(t, through(kept), kept)
		}
		err = through(fs.ErrNotExist)
		equal(t, []any{err.Error(), errors.Is(err, fs.ErrNotExist)}, []any{"bank: file does not exist", false})
		is(t, through(fs.ErrNotExist, call.StepOptions{Errors: []error{fs.ErrClosed, fs.ErrNotExist}}), fs.ErrNotExist)
		rpc, _ := errors.AsType[*mcp.Error](through(mcp.Errorf(7, "no")))
		equal(t, rpc, mcp.Errorf(7, "no"))
	})
}

func TestAStepIsRetriedUnderOneKey(t *testing.T) {
	busy, fatal := errors.New("busy"), errors.New("fatal")
	o := call.StepOptions{Retries: 2, Backoff: time.Microsecond, RetryIf: func(err error) bool { return errors.Is(err, busy) }}
	inside(t, options{}, func(c *call.Context) {
		for want, outcomes := range map[string][]error{"<nil>": {busy, busy, nil}, "busy": {busy, busy, busy}, "fatal": {busy, fatal}} {
			keys := map[string]bool{}
			err := call.Do(c, "pay", func(ctx context.Context) (err error) {
				keys[call.StepKey(ctx)] = true
				err, outcomes = outcomes[0], outcomes[1:]
				return err
			}, o)
			equal(t, []any{fmt.Sprint(err), len(outcomes), len(keys)}, []any{want, 0, 1})
		}
		says(t, call.Do(c, "mail", nil, call.StepOptions{Retries: 1, AtMostOnce: true}), "cannot both")
	})
}

func TestCancellingEndsAStepsBackOff(t *testing.T) {
	inside(t, options{Cancel: calltest.AfterLog("trying")}, func(c *call.Context) {
		is(t, call.Do(c, "pay", func(ctx context.Context) error {
			c.Infof("trying")
			return ctx.Err()
		}, call.StepOptions{Retries: 9, Backoff: time.Hour}), context.Canceled)
	})
}

func TestASleepIsNotRepeatedByAReplay(t *testing.T) {
	res := run(t, options{Replay: true}, func(c *call.Context) (string, error) { return "awake", call.Sleep(c, time.Millisecond) })
	equal(t, []any{res.Text(), res.Attempts}, []any{"awake", 3})
}

func TestANestedCallInheritsFromItsParentAndAsksItsClient(t *testing.T) {
	o := options{Caller: call.Caller{Subject: "ann"}, Hidden: host{"u", "pro"}, Answers: []calltest.Answer{calltest.Accept("Rome")}, Replay: true}
	inBothEras(t, o, func(t *testing.T, o options) {
		reg := call.NewRegistry("test", "1")
		call.AddTool(reg, call.Tool{Name: "child"}, func(c *call.Context, in number) ([]any, error) {
			c.Progress(1, 2, "half")
			city, err := call.Ask[string](c, "City?")
			return []any{in.N, c.Caller().Subject, c.Hidden()["plan"], c.Request().Meta["k"], city}, err
		})
		var heard []string
		add(reg, "parent", func(c *call.Context) ([]any, error) {
			res, err := call.Invoke(c, "child", number{4}, call.CallOptions{Meta: mcp.Meta{"k": "v"}, OnProgress: func(p call.Progress) {
				heard = append(heard, fmt.Sprintf("%s %v/%v %s %t", p.Tool, p.Value, p.Total, p.Message, p.Time.IsZero()))
			}})
			if err != nil {
				return nil, err
			}
			return call.Decode[[]any](res)
		})
		equal(t, calltest.Call(t, reg, "parent", nil, o).Text(), `[4,"ann","pro","v","Rome"]`)
		equal(t, heard, []string{"child 1/2 half false"})
	})
}

func TestANestedCallThatFailsSaysHow(t *testing.T) {
	reg := call.NewRegistry("test", "1")
	add(reg, "fails", func(*call.Context) (int, error) { return 0, errors.New("no") })
	var began atomic.Bool // on a stalled machine the timeout may come first
	add(reg, "slow", func(c *call.Context) (string, error) { began.Store(true); <-c.Done(); return "so far", c.Err() })
	add(reg, "deep", func(c *call.Context) (string, error) {
		res, err := call.Invoke(c, "deep", nil)
		if errors.Is(err, call.ErrLimit) {
			return "bounded", nil
		}
		return call.Decode[string](res)
	})
	add(reg, "parent", func(c *call.Context) (string, error) {
		res, err := call.Invoke(c, "fails", nil)
		is(t, err, nil)
		_, err = call.Decode[int](res)
		equal(t, fmt.Sprint(err), "no")
		res, err = call.Invoke(c, "slow", nil, call.CallOptions{Timeout: 100 * time.Millisecond})
		is(t, err, call.ErrTimeout)
		if partial, _ := call.Decode[string](res); began.Load() {
			equal(t, partial, "so far")
		}
		return "checked", nil
	})
	s := calltest.Start(t, reg)
	equal(t, []string{s.Call("parent", nil).Text(), s.Call("deep", nil).Text()}, []string{"checked", "bounded"})
}
