// Command bare is the ceiling: net/http, and the least that gives the generator
// the replies it checks for. It cuts values out of the generator's own requests
// without parsing them, and is no MCP server.
package main

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/callstead/callstead/bench/internal/probe"
)

func main() {
	probe.Serve(func() http.Handler { return http.HandlerFunc(serve) })
}

type buffers struct {
	request bytes.Buffer
	reply   []byte
}

var (
	pool       = sync.Pool{New: func() any { return new(buffers) }}
	jsonType   = []string{"application/json"}
	streamType = []string{"text/event-stream"}
)

func serve(w http.ResponseWriter, r *http.Request) {
	b := pool.Get().(*buffers)
	defer pool.Put(b)
	b.request.Reset()
	if _, err := io.Copy(&b.request, r.Body); err != nil {
		return
	}
	request := b.request.Bytes()
	id := between(request, `"id":`, ',')
	if id == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.Header()["Content-Type"] = jsonType
	if text := between(request, `"text":"`, '"'); text != nil {
		b.reply = appendResult(b.reply[:0], id, text)
	} else if n := between(request, `"n":`, '}'); n != nil {
		w.Header()["Content-Type"] = streamType
		total, _ := strconv.Atoi(string(n)) // the generator notices a wrong count
		b.reply = appendProgress(b.reply[:0], between(request, `"progressToken":"`, '"'), total)
		b.reply = appendResult(append(b.reply, "data: "...), id, append([]byte("counted "), n...))
		b.reply = append(b.reply, "\n\n"...)
	} else {
		b.reply = append(append(b.reply[:0], `{"jsonrpc":"2.0","id":`...), id...)
		b.reply = append(b.reply, `,"result":{"protocolVersion":"2025-11-25"}}`...)
	}
	_, _ = w.Write(b.reply) // the generator notices that too
}

func between(b []byte, prefix string, end byte) []byte {
	_, rest, _ := bytes.Cut(b, []byte(prefix))
	if i := bytes.IndexByte(rest, end); i >= 0 {
		return rest[:i]
	}
	return nil
}

func appendResult(b, id, text []byte) []byte {
	b = append(append(b, `{"jsonrpc":"2.0","id":`...), id...)
	b = append(append(b, `,"result":{"content":[{"type":"text","text":"`...), text...)
	return append(b, `"}]}}`...)
}

func appendProgress(b, token []byte, total int) []byte {
	for i := range int64(total) {
		b = append(append(b, `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"`...), token...)
		b = strconv.AppendInt(append(b, `","progress":`...), i+1, 10)
		b = strconv.AppendInt(append(b, `,"total":`...), int64(total), 10)
		b = append(b, "}}\n\n"...)
	}
	return b
}
