package admin

import (
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/calls"
	"github.com/callstead/callstead/internal/core"
)

// timeline leaves out the first "skip" lines, which a reader that polls has.
func (s *server) timeline(r *http.Request) (*Timeline, error) {
	evs, err := s.Operator.Events(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	t, err := narrate(evs)
	if skip, _ := strconv.Atoi(r.FormValue("skip")); err == nil && skip > 0 {
		t.Lines = t.Lines[min(skip, len(t.Lines)):]
	}
	return t, err
}

// followEvery paces the reads of a call that is followed. Reading the journal,
// not the call's actor, leaves a suspended call asleep and an orphan unclaimed.
const followEvery = 200 * time.Millisecond

// follow writes a call's lines as they are stored, one JSON object each, up to its last.
func (s *server) follow(w http.ResponseWriter, r *http.Request) {
	enc, sent := json.NewEncoder(w), 0
	for {
		t, err := s.timeline(r)
		if err != nil {
			if sent == 0 {
				fail(w, err)
			} else {
				_ = enc.Encode(Error{Message: err.Error()})
			}
			return
		}
		w.Header().Set("Content-Type", "application/x-ndjson")
		if t.Call.Ended != 0 {
			sent = min(sent, len(t.Lines)-1) // history may keep fewer lines than the journal had
		}
		for ; sent < len(t.Lines); sent++ {
			if enc.Encode(t.Lines[sent]) != nil {
				return
			}
		}
		if t.Call.Ended != 0 || http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-time.After(followEvery):
		case <-r.Context().Done():
			return
		}
	}
}

// Done reports a change: how many calls it touched, if any.
type Done struct {
	Calls int `json:"calls"`
}

type cancellation struct {
	Reason string `json:"reason"`
}

func (s *server) cancel(r *http.Request) (Done, error) {
	var body cancellation
	if err := decode(r, &body); err != nil {
		return Done{}, err
	}
	id := r.PathValue("id")
	t, err := s.timeline(r)
	if err != nil {
		return Done{}, err
	}
	if t.Call.Ended != 0 {
		return Done{}, refuse(http.StatusConflict, "call %s has already ended as %s", id, t.Call.State)
	}
	state, err := s.System.Do(r.Context(), calls.Ref{Call: id}, calls.Attach{
		Role: calls.Once, AnyCaller: true,
		Command: calls.Command{Cancel: &events.Cancelled{By: events.ByOperator, Reason: body.Reason}},
	})
	if err == nil && state.Cancelled == nil && state.Finished != nil {
		err = refuse(http.StatusConflict, "call %s has already ended as %s", id, state.Finished.Outcome)
	}
	s.audit(r, "cancel", err, "call", id, "tool", t.Call.Name, "reason", body.Reason)
	return Done{Calls: 1}, err
}

func (s *server) erase(r *http.Request) (Done, error) {
	var which core.Erasure
	if err := decode(r, &which); err != nil {
		return Done{}, err
	}
	if which == (core.Erasure{}) {
		return Done{}, refuse(http.StatusBadRequest, `say what to erase: give "call", "tenant" or "subject"`)
	}
	n, err := s.Operator.Erase(r.Context(), which)
	s.audit(r, "erase", err, "call", which.Call, "tenant", which.Tenant, "subject", which.Subject, "erased", n)
	return Done{Calls: n}, err
}

func (s *server) rotateKey(r *http.Request) (Done, error) {
	err := s.Operator.RotateKey(r.Context())
	s.audit(r, "rotate-key", err)
	return Done{}, err
}

const maxBody = 64 << 10

// decode reads a body that may be absent. It refuses unknown fields, since to
// skip a misspelt one would widen an erasure.
func decode(r *http.Request, into any) error {
	dec := json.NewDecoder(io.LimitReader(r.Body, maxBody))
	dec.DisallowUnknownFields()
	if err := dec.Decode(into); err != nil && err != io.EOF {
		return refuse(http.StatusBadRequest, "the body is not the JSON object expected, of at most %d bytes: %v", maxBody, err)
	}
	return nil
}
