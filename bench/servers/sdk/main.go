// Command sdk serves the comparison's tools with the official Go SDK.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"strconv"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callstead/callstead/bench/internal/probe"
)

var (
	stateless = flag.Bool("stateless", false, "keep no sessions; the modern era needs it")
	plainJSON = flag.Bool("json", false, "reply with JSON, not a stream; progress cannot")
	unchecked = flag.Bool("unchecked", false, "do not check arguments against the schema")
)

func main() {
	probe.Serve(func() http.Handler {
		s := mcp.NewServer(&mcp.Implementation{Name: "bench", Version: "1"}, &mcp.ServerOptions{SchemaCache: mcp.NewSchemaCache()})
		add(s, "echo", echo)
		add(s, "count", count)
		add(s, "ask", ask)
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &mcp.StreamableHTTPOptions{
			Stateless: *stateless, JSONResponse: *plainJSON,
			DisableLocalhostProtection: true, StreamKeepAlive: -1,
		})
	})
}

func add[In any](s *mcp.Server, name string, handle func(context.Context, *mcp.CallToolRequest, In) (*mcp.CallToolResult, error)) {
	schema, err := jsonschema.For[In](nil)
	if err != nil {
		log.Fatal(err)
	}
	tool := &mcp.Tool{Name: name, InputSchema: schema}
	if *unchecked {
		s.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			var in In
			if err := json.Unmarshal(req.Params.Arguments, &in); err != nil {
				return nil, err
			}
			return handle(ctx, req, in)
		})
		return
	}
	mcp.AddTool(s, tool, func(ctx context.Context, req *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		result, err := handle(ctx, req, in)
		return result, nil, err
	})
}

type textInput struct {
	Text string `json:"text"`
}

type countInput struct {
	N int `json:"n"`
}

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}

func echo(_ context.Context, _ *mcp.CallToolRequest, in textInput) (*mcp.CallToolResult, error) {
	return text(in.Text), nil
}

func count(ctx context.Context, req *mcp.CallToolRequest, in countInput) (*mcp.CallToolResult, error) {
	token := req.Params.GetProgressToken()
	for i := range in.N {
		progress := &mcp.ProgressNotificationParams{ProgressToken: token, Progress: float64(i + 1), Total: float64(in.N)}
		if err := req.Session.NotifyProgress(ctx, progress); err != nil {
			return nil, err
		}
	}
	return text("counted " + strconv.Itoa(in.N)), nil
}

var nameForm = json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]}`)

// ask is re-entrant: it runs once to ask, and again with the answer.
func ask(_ context.Context, req *mcp.CallToolRequest, in textInput) (*mcp.CallToolResult, error) {
	if answer, ok := req.Params.InputResponses["name"].(*mcp.ElicitResult); ok {
		name, _ := answer.Content["name"].(string)
		return text(in.Text + " " + name), nil
	}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{
		"name": &mcp.ElicitParams{Message: "Your name?", RequestedSchema: nameForm},
	}}, nil
}
