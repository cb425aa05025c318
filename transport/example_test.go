package transport_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/cluster"
	"github.com/callstead/callstead/transport"
)

const greet = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"greet","_meta":{` +
	`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`

func startGreeter(cfg transport.Config) *cluster.Node {
	tools := call.NewRegistry("greeter", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "greet"}, func(c *call.Context, _ struct{}) (string, error) {
		return fmt.Sprintf("hello to %q over %s", c.Caller().Subject, c.Request().Transport), nil
	})
	node, err := cluster.NewNode(tools, cluster.NodeConfig{InMemory: true, Transport: cfg, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		err = node.Start(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
	return node
}

func printText(r io.Reader) {
	var response struct {
		Result struct{ Content []struct{ Text string } }
	}
	if err := json.NewDecoder(r).Decode(&response); err != nil {
		log.Fatal(err)
	}
	fmt.Println(response.Result.Content[0].Text)
}

// A program mounts MCP in its own mux, behind its own check of who is calling.
func ExampleServer_Streamable() {
	node := startGreeter(transport.Config{Authenticate: func(r *http.Request) (transport.Identity, error) {
		user := r.Header.Get("X-Forwarded-User") // set by a proxy that only it can pass
		if user == "" {
			return transport.Identity{}, errors.New("sign in first")
		}
		return transport.Identity{Caller: call.Caller{Subject: user}}, nil
	}})
	defer node.Shutdown(context.Background()) //nolint:errcheck // nothing is left to drain

	mux := http.NewServeMux()
	mux.Handle("/api/mcp", node.Transports().Streamable())

	req := httptest.NewRequest(http.MethodPost, "http://localhost/api/mcp", strings.NewReader(greet))
	req.Header = http.Header{
		"X-Forwarded-User": {"ann"}, "Content-Type": {"application/json"}, "Accept": {"application/json"},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"greet"},
	}
	resp := httptest.NewRecorder()
	mux.ServeHTTP(resp, req)
	printText(resp.Body)
	// Output: hello to "ann" over http
}

// A stdio server passes os.Stdin and os.Stdout.
func ExampleServer_ServeStream() {
	node := startGreeter(transport.Config{})
	defer node.Shutdown(context.Background()) //nolint:errcheck // nothing is left to drain

	var stdout strings.Builder
	if err := node.Transports().ServeStream(context.Background(), strings.NewReader(greet), &stdout); err != nil {
		log.Fatal(err)
	}
	printText(strings.NewReader(stdout.String()))
	// Output: hello to "" over stdio
}

func ExampleServer_Pipe() {
	node := startGreeter(transport.Config{})
	defer node.Shutdown(context.Background()) //nolint:errcheck // nothing is left to drain

	pipe := node.Transports().Pipe(transport.Identity{Caller: call.Caller{Subject: "ann"}})
	defer pipe.Close()
	fmt.Fprintln(pipe, greet)
	printText(pipe)
	// Output: hello to "ann" over memory
}
