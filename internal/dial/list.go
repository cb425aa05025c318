package dial

import (
	"context"
	"fmt"
	"iter"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxListed stops a server whose pages go round in a circle.
const maxListed = 100_000

// Tools returns every page of the server's tools. List them before calling one:
// a tool may need arguments repeated in headers, or to be called as a task.
func (c *Conn) Tools(ctx context.Context) ([]*mcp.Tool, error) {
	return list(ctx, c, c.session.Tools)
}

// Prompts returns every page of the server's prompts.
func (c *Conn) Prompts(ctx context.Context) ([]*mcp.Prompt, error) {
	return list(ctx, c, c.session.Prompts)
}

// Resources returns every page of the server's resources.
func (c *Conn) Resources(ctx context.Context) ([]*mcp.Resource, error) {
	return list(ctx, c, c.session.Resources)
}

// ResourceTemplates returns every page of the server's resource templates.
func (c *Conn) ResourceTemplates(ctx context.Context) ([]*mcp.ResourceTemplate, error) {
	return list(ctx, c, c.session.ResourceTemplates)
}

// list takes a server that lacks the method as having nothing to list.
func list[P, T any](ctx context.Context, c *Conn, pages func(context.Context, *P) iter.Seq2[*T, error]) ([]*T, error) {
	ex := c.tap.begin(ctx, nil)
	defer c.tap.end(ex)
	items := []*T{}
	for item, err := range pages(ex.ctx, nil) {
		switch {
		case err != nil:
			if err = ex.explain(err); hasCode(err, jsonrpc.CodeMethodNotFound) {
				return items, nil
			}
			return nil, err
		case len(items) == maxListed:
			return nil, fmt.Errorf("the server's list does not end within %d entries", maxListed)
		case item != nil:
			items = append(items, item)
		}
	}
	return items, nil
}
