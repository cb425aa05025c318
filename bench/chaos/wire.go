package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/callstead/callstead/bench/chaos/check"
)

const codeUnavailable = -31001

type object = map[string]any

// A message is what a server sent, with where it came from.
type message struct {
	ID     json.RawMessage
	Method string
	Params params
	Result *result
	Error  *refusal

	origin check.Event // Request, Node and EventID
}

type params struct {
	ProgressToken   string
	Progress        float64
	Message         string
	RequestedSchema struct{ Properties map[string]json.RawMessage }
}

type result struct {
	ResultType    string
	Content       []struct{ Text string }
	RequestState  string
	InputRequests map[string]struct{ Params params }

	Meta struct {
		Pending struct{ Call string } `json:"callstead/pending"`
		// Error is the call's own, which callstead_wait gives as a tool error.
		Error *refusal `json:"callstead/error"`
	} `json:"_meta"`

	Tools []struct{ Name string }

	TaskID string
	Status string
	Result *result
	Error  *refusal
}

// findsNoCall reports whether r is callstead_wait's word that it has not found a call for this caller.
func (r *result) findsNoCall() bool {
	return len(r.Content) == 1 && (strings.HasPrefix(r.Content[0].Text, "There is no call with the handle") ||
		strings.HasPrefix(r.Content[0].Text, "The server is still looking for the call"))
}

// A refusal is a JSON-RPC error, or an HTTP status that came without one.
type refusal struct {
	Code    int
	Message string
}

func (r *refusal) Error() string { return fmt.Sprintf("error %d: %s", r.Code, r.Message) }

// final returns the refusal in err, unless err leaves room to try again.
func final(err error) (*refusal, bool) {
	r, ok := errors.AsType[*refusal](err)
	return r, ok && r.Code != codeUnavailable && r.Code != http.StatusServiceUnavailable
}

// A request is one HTTP request: a POST of body, or without one a GET.
type request struct {
	// nodes are the URLs to choose from.
	nodes  []string
	caller int
	header map[string]string
	body   object
	number int // within its call
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

var turn atomic.Uint32

// do sends the request to the next node that accepts a connection, as a load
// balancer would. It never repeats a request that a node may have seen.
func (r request) do(ctx context.Context, method string, body []byte) (resp *http.Response, err error) {
	first := int(turn.Add(1))
	for i := range r.nodes {
		var req *http.Request
		req, err = http.NewRequestWithContext(ctx, method, r.nodes[(first+i)%len(r.nodes)], bytes.NewReader(body))
		if err != nil {
			break
		}
		req.Header.Set("Authorization", "Bearer "+token(r.caller))
		req.Header.Set("Accept", "application/json, text/event-stream")
		req.Header.Set("Content-Type", "application/json")
		for name, value := range r.header {
			req.Header.Set(name, value)
		}
		resp, err = httpClient.Do(req)
		if op, ok := errors.AsType[*net.OpError](err); !ok || op.Op != "dial" {
			break
		}
	}
	return resp, err
}

// send hands each message of the response to each, as it arrives. An event that
// has an id and no data is passed on as an empty message.
func (r request) send(ctx context.Context, each func(message)) (http.Header, error) {
	method, body := http.MethodGet, []byte(nil)
	if r.body != nil {
		envelope := object{"jsonrpc": "2.0"}
		maps.Copy(envelope, r.body)
		method = http.MethodPost
		body, _ = json.Marshal(envelope) // plain values only
	}
	resp, err := r.do(ctx, method, body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()

	origin := check.Event{Request: r.number, Node: resp.Request.URL.Host}
	deliver := func(id string, data []byte) error {
		m := message{origin: origin}
		m.origin.EventID = id
		if len(bytes.TrimSpace(data)) > 0 && json.Unmarshal(data, &m) != nil {
			return &refusal{Message: fmt.Sprintf("unreadable message %q", data)}
		}
		each(m)
		return nil
	}
	if resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		return resp.Header, readEvents(resp.Body, deliver)
	}
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 == 2 {
		return resp.Header, deliver("", data)
	}
	var m message
	if json.Unmarshal(data, &m) == nil && m.Error != nil && resp.StatusCode != http.StatusServiceUnavailable {
		return nil, m.Error
	}
	return nil, &refusal{resp.StatusCode, string(data)}
}

// readEvents passes on whole server-sent events only: half of one was never sent.
func readEvents(stream io.Reader, each func(id string, data []byte) error) error {
	var id, data string
	for lines := bufio.NewReader(stream); ; {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		line = strings.TrimRight(line, "\r\n")
		field, value, _ := strings.Cut(line, ":")
		switch {
		case field == "id":
			id = strings.TrimPrefix(value, " ")
		case field == "data":
			data += value + "\n"
		case line == "" && id+data != "":
			if err := each(id, []byte(data)); err != nil {
				return err
			}
			id, data = "", ""
		}
	}
}
