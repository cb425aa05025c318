package transport

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/callstead/callstead/mcp"
)

const (
	typeJSON   = "application/json"
	typeEvents = "text/event-stream"
	// maxExcess is how far past the limit a refused body is still read, and thrown away.
	maxExcess = 64 << 20
)

// contentTypeJSON is shared by all responses, which net/http only reads.
var contentTypeJSON = []string{typeJSON}

// refuse answers an HTTP request that got no further than its headers or its size.
func refuse(w http.ResponseWriter, status int, e *mcp.Error) {
	r := failure(nil, nil, status, e)
	w.Header().Set("Content-Length", strconv.Itoa(len(r.message))) // so that it is whole while skipBody runs
	writeJSONHeader(w, r)
	_, _ = w.Write(r.message) // it fails only if the client has left
}

func writeJSONHeader(w http.ResponseWriter, r response) {
	h := w.Header()
	h["Content-Type"] = contentTypeJSON
	if len(r.message) > 1<<10 { // net/http counts a shorter body by itself
		h["Content-Length"] = []string{strconv.Itoa(len(r.message))}
	}
	if r.retryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(int((r.retryAfter+time.Second-1)/time.Second)))
	}
	w.WriteHeader(max(r.status, http.StatusOK))
}

func allowMethods(w http.ResponseWriter, r *http.Request, allowed ...string) bool {
	if slices.Contains(allowed, r.Method) {
		return true
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	refuse(w, http.StatusMethodNotAllowed, mcp.Errorf(mcp.CodeInvalidRequest, "%.20s is not served here: use %s", r.Method, strings.Join(allowed, " or ")))
	return false
}

// accepts reads the Accept header. The most specific range that matches a type decides.
func accepts(h http.Header) (json, events bool) {
	var jsonRank, eventsRank int
	given := false
	for _, line := range h["Accept"] {
		for part := range strings.SplitSeq(line, ",") {
			name, params, _ := strings.Cut(strings.ToLower(part), ";")
			if name = strings.TrimSpace(name); name == "" {
				continue
			}
			given = true
			if rank := matchRank(name, typeJSON, "application/*"); rank > jsonRank {
				jsonRank, json = rank, !weightless(params)
			}
			if rank := matchRank(name, typeEvents, "text/*"); rank > eventsRank {
				eventsRank, events = rank, !weightless(params)
			}
		}
	}
	return json || !given, events || !given
}

func matchRank(name, exact, family string) int {
	return 1 + slices.Index([]string{"*/*", family, exact}, name)
}

func weightless(params string) bool {
	for param := range strings.SplitSeq(params, ";") {
		if q, ok := strings.CutPrefix(strings.TrimSpace(param), "q="); ok {
			weight, err := strconv.ParseFloat(q, 64)
			return err == nil && weight == 0
		}
	}
	return false
}

// readBody returns the body of a POST and the loan that covers it, or false once it has refused the request.
func (s *Server) readBody(w http.ResponseWriter, r *http.Request, from *peer) ([]byte, loan, bool) {
	// A page can post other types, or none, to any site without asking it first.
	contentType := first(r.Header, "Content-Type")
	if name, _, _ := strings.Cut(contentType, ";"); !strings.EqualFold(strings.TrimSpace(name), typeJSON) {
		refuse(w, http.StatusUnsupportedMediaType, mcp.Errorf(mcp.CodeInvalidRequest, "the Content-Type is %.60q: it must be %s", contentType, typeJSON))
		s.skipBody(w, r)
		return nil, loan{}, false
	}
	if r.ContentLength > s.opts.MaxMessageBytes {
		refuse(w, http.StatusRequestEntityTooLarge, s.tooLarge())
		s.skipBody(w, r)
		return nil, loan{}, false
	}
	// A ResponseWriter that cannot set deadlines is left to those of its server.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(s.opts.ReadTimeout))
	body, held, err := s.readCounted(w, r, from)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, s.tooLarge())
		s.skipBody(w, r)
	} else if refusal, full := errors.AsType[*mcp.Error](err); full {
		refuse(w, http.StatusTooManyRequests, refusal)
		s.skipBody(w, r)
	} else if err != nil {
		refuse(w, http.StatusRequestTimeout, mcp.Errorf(mcp.CodeLimit, "the body did not arrive whole within the limit of %v: %v", s.opts.ReadTimeout, err))
	} else {
		_ = control.SetReadDeadline(time.Time{})
	}
	return body, held, err == nil
}

// readCounted believes a Content-Length, since the sender's own quota pays for it.
func (s *Server) readCounted(w http.ResponseWriter, r *http.Request, from *peer) (body []byte, _ loan, err error) {
	size := r.ContentLength
	if size <= 0 {
		if body, err = s.quotas.arriving.readAll(from, http.MaxBytesReader(w, r.Body, s.opts.MaxMessageBytes)); err != nil {
			return nil, loan{}, err
		}
		size = int64(len(body))
	}
	held, refusal := s.quotas.requests.borrow(from, size)
	if refusal != nil {
		return nil, held, refusal
	}
	if r.ContentLength > 0 {
		body = make([]byte, size)
		if _, err = io.ReadFull(r.Body, body); err != nil {
			held.repay()
		}
	}
	return body, held, err
}

// skipBody sends the refusal that has been written, and then takes the rest of the
// request. To close a connection with bytes unread resets it, and a client that
// is still writing would see a broken pipe instead of the reason.
func (s *Server) skipBody(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength == 0 {
		return
	}
	// Where any of these fails, the client is refused all the same.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(s.opts.ReadTimeout))
	_ = control.EnableFullDuplex()
	_ = control.Flush()
	_, _ = io.CopyN(io.Discard, r.Body, s.opts.MaxMessageBytes+maxExcess)
}

func (s *Server) tooLarge() *mcp.Error {
	return mcp.Errorf(mcp.CodeLimit, "the message is larger than the limit of %d bytes (--max-message-size): send less, or raise it", s.opts.MaxMessageBytes)
}
