package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/callstead/callstead/call"
)

type exporter struct {
	file, out string
	pause     time.Duration
	db        *call.Shared[*sql.DB]
}

// host is the hidden context. The model cannot choose the tenant, and a
// credential that has one overrides whatever a request says.
type host struct {
	Tenant string `json:"tenant" pattern:"^[a-z0-9-]+$" default:"demo"`
}

// options is the form that the user fills in.
type options struct {
	Status string `json:"status" title:"Orders" enum:"all=All,paid=Paid,refunded=Refunded" default:"all"`
	Batch  int    `json:"batch"  title:"Rows per file" min:"1" max:"10000" default:"100"`
}

// report is the result, whole or partial.
type report struct {
	Folder  string `json:"folder"`
	Files   int    `json:"files"`
	Rows    int    `json:"rows"`
	Cents   int64  `json:"cents"`
	Summary string `json:"summary,omitempty"`
}

func (e *exporter) export(c *call.Context, _ struct{}) (report, error) {
	h, err := call.Hidden[host](c)
	if err != nil {
		return report{}, err
	}
	opts, err := call.Ask[options](c, "Export the orders of "+h.Tenant+".")
	if err != nil {
		return report{}, err
	}
	// The database may change before a replay, so even this read is a step.
	todo, err := call.Step(c, "select", func(ctx context.Context) (selection, error) {
		return selectOrders(ctx, e.db.Get(), h.Tenant, opts.Status)
	})
	if err != nil {
		return report{}, err
	}

	done := report{Folder: filepath.Join(e.out, h.Tenant, c.ID())}
	for after := int64(0); after < todo.LastID; {
		file := filepath.Join(done.Folder, fmt.Sprintf("%05d.csv", done.Files+1))
		written, err := call.Step(c, "write", func(ctx context.Context) (batch, error) {
			if after > 0 {
				select { // inside the step, so that a replay does not wait again
				case <-time.After(e.pause):
				case <-ctx.Done():
				}
			}
			return writeBatch(ctx, e.db.Get(), todo, after, opts.Batch, file)
		})
		if err != nil {
			return done, err // if the call was cancelled, this is its partial result
		}
		after = written.LastID
		done.Files, done.Rows, done.Cents = done.Files+1, done.Rows+written.Rows, done.Cents+written.Cents
		c.Progress(float64(done.Rows), float64(todo.Rows), filepath.Base(file))
	}

	reply, err := call.Sample(c, call.Sampling{
		Prompt: fmt.Sprintf("Summarise in a sentence: %d orders (%s) worth %d cents were exported.", done.Rows, opts.Status, done.Cents),
	})
	switch {
	case errors.Is(err, call.ErrUnsupported), errors.Is(err, call.ErrRefused):
		c.Infof("no summary: %v", err)
	case err != nil:
		return done, err
	default:
		done.Summary = reply.Text()
	}
	return done, nil
}
