package client_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callstead/callstead/client"
)

func ExampleWebSocketTransport() {
	ctx := context.Background()
	host := mcp.NewClient(&mcp.Implementation{Name: "host", Version: "1.0.0"}, nil)
	session, err := host.Connect(ctx, &client.WebSocketTransport{
		URL:    "ws://127.0.0.1:8080/ws",
		Header: http.Header{"Authorization": {"Bearer " + os.Getenv("TOKEN")}},
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	for tool, err := range session.Tools(ctx, nil) { // every page
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(tool.Name)
	}
}

func ExampleCallOptions_Meta() {
	type user struct {
		ID string `json:"id"`
	}
	opts := client.CallOptions{Hidden: user{ID: "ann"}, IdempotencyKey: "turn-7"}
	params := &mcp.CallToolParams{Meta: opts.Meta(), Name: "refund"}
	params.SetProgressToken("p1")
	fmt.Println(params.Meta)
	// Output: map[callstead/context:{ann} callstead/idempotencyKey:turn-7 progressToken:p1]
}

func ExampleDecode() {
	type receipt struct {
		Cents int `json:"cents"`
	}
	fmt.Println(client.Decode[receipt](&mcp.CallToolResult{StructuredContent: map[string]any{"cents": 250}}))
	fmt.Println(client.Decode[receipt](&mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: "no such order"}}}))
	// Output:
	// {250} <nil>
	// {0} no such order
}
