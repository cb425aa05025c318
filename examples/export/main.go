// Export is a multi-tenant MCP server that exports orders from SQLite to CSV
// files. A call survives the death of its process, and keeps what it has
// written if it is cancelled.
package main

import (
	"context"
	"database/sql"
	"flag"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/cli"
	"github.com/callstead/callstead/mcp"
)

func main() {
	e := new(exporter)
	flag.StringVar(&e.file, "db", "orders.db", "SQLite `FILE` with the orders; a new one gets samples")
	flag.StringVar(&e.out, "out", "exports", "`DIR` for the exports, which all workers must share")
	flag.DurationVar(&e.pause, "pause", 0, "how long to spare the database between batches")
	cli.Main(e.tools())
}

func (e *exporter) tools() *call.Registry {
	reg := call.NewRegistry("export", "1.0.0")
	e.db = call.Lifespan(reg,
		func(ctx context.Context) (*sql.DB, error) { return openOrders(ctx, e.file) },
		func(_ context.Context, db *sql.DB) error { return db.Close() })
	call.AddTool(reg, call.Tool{
		Name: "export", Description: "Export the orders to CSV files, and summarise them.",
		Version: "1", Durable: true, Needs: mcp.CanAskForm,
	}, e.export)
	return reg
}
