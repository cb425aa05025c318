// Command mcpgo serves the comparison's tools with mcp-go. As is its default, it
// does not check arguments against the schema.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"net/http"
	"runtime"
	"strconv"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callstead/callstead/bench/internal/probe"
)

var stateless = flag.Bool("stateless", false, "keep no sessions")

func main() {
	probe.Serve(func() http.Handler {
		s := server.NewMCPServer("bench", "1")
		s.AddTool(mcp.NewTool("echo", mcp.WithString("text", mcp.Required())), echo)
		s.AddTool(mcp.NewTool("count", mcp.WithNumber("n", mcp.Required())), count)
		s.AddTool(mcp.NewTool("ask", mcp.WithString("text", mcp.Required())), ask)
		sessions := server.WithStateful(true)
		if *stateless {
			sessions = server.WithStateLess(true)
		}
		return server.NewStreamableHTTPServer(s, sessions, server.WithDisableLocalhostProtection(true))
	})
}

func echo(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return mcp.NewToolResultText(req.GetString("text", "")), nil
}

func count(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	s, n := server.ServerFromContext(ctx), req.GetInt("n", 0)
	for i := 0; i < n && req.Params.Meta != nil; i++ {
		progress := map[string]any{"progressToken": req.Params.Meta.ProgressToken, "progress": i + 1, "total": n}
		if err := notify(ctx, s, progress); err != nil {
			return nil, err
		}
	}
	return mcp.NewToolResultText("counted " + strconv.Itoa(n)), nil
}

// notify waits for room: in the modern era a full queue refuses a notification.
func notify(ctx context.Context, s *server.MCPServer, progress map[string]any) error {
	for {
		err := s.SendNotificationToClient(ctx, "notifications/progress", progress)
		if !errors.Is(err, server.ErrNotificationChannelBlocked) || ctx.Err() != nil {
			return err
		}
		runtime.Gosched()
	}
}

var nameForm = json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]}`)

// ask is re-entrant: it runs once to ask, and again with the answer.
func ask(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if answer := server.ElicitationResponse(req.Params.InputResponses, "name"); answer != nil {
		content, _ := answer.Content.(map[string]any)
		name, _ := content["name"].(string)
		return mcp.NewToolResultText(req.GetString("text", "") + " " + name), nil
	}
	question := mcp.ElicitationParams{Message: "Your name?", RequestedSchema: nameForm}
	return server.NewInputRequestBuilder("").Elicit("name", question).ToolResult(), nil
}
