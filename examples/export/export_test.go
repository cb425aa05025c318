package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/call/calltest"
	"github.com/callstead/callstead/mcp"
)

// export answers the form with opts, and checks that the report counts the files that there are.
func export(t *testing.T, opts options, client calltest.Options) (report, *calltest.Result) {
	t.Helper()
	e := &exporter{file: filepath.Join(t.TempDir(), "orders.db"), out: t.TempDir()}
	client.Answers = []calltest.Answer{calltest.Accept(opts)}
	res := calltest.Call(t, e.tools(), "export", nil, client)
	got := calltest.Value[report](t, res)
	if files, _ := filepath.Glob(filepath.Join(got.Folder, "*")); len(files) != got.Files {
		t.Errorf("the report is %+v, and the folder has %q", got, files)
	}
	return got, res
}

func TestAnExportIsTheSameWhereverItCrashes(t *testing.T) {
	got, res := export(t, options{Status: "paid", Batch: 200}, calltest.Options{
		Hidden:  host{Tenant: "acme"},
		Replies: []mcp.Reply{calltest.Say("A good year.")},
		Replay:  true,
	})
	if want := (report{Folder: got.Folder, Files: 3, Rows: 450, Cents: 382500, Summary: "A good year."}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if prompt := res.Questions[1].Messages[0].Content.Text(); !strings.Contains(prompt, "450 orders (paid)") {
		t.Errorf("the model was asked %q", prompt)
	}
}

func TestACredentialsTenantWinsOverTheRequests(t *testing.T) {
	got, _ := export(t, options{Status: "refunded", Batch: 100}, calltest.Options{
		Caller: call.Caller{Subject: "ann", Tenant: "globex", Scopes: []string{"context"}},
		Hidden: host{Tenant: "acme"},
		Lacks:  mcp.CanSample,
	})
	// Globex's refunded orders are 20, 50, ... 1490, each worth 100 cents more than its id.
	if filepath.Base(filepath.Dir(got.Folder)) != "globex" || got.Rows != 50 || got.Cents != 50*(120+1590)/2 {
		t.Errorf("got %+v", got)
	}
}

func TestACancelledExportReportsWhatItWrote(t *testing.T) {
	got, res := export(t, options{Status: "all", Batch: 100}, calltest.Options{Cancel: calltest.AfterProgress(200)})
	if res.Err == nil || res.Err.Code != mcp.CodeCancelled || got.Files != 2 || got.Rows != 200 {
		t.Errorf("got %+v, %v", got, res.Err)
	}
}
