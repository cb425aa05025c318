package call_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/call/calltest"
	"github.com/callstead/callstead/mcp"
)

func serve[Out any](reg *call.Registry, res call.Resource, out Out, err error) {
	call.AddResource(reg, res, func(*call.Context) (Out, error) { return out, err })
}

func TestEachKindOfResource(t *testing.T) {
	reg := call.NewRegistry("test", "1")
	serve(reg, call.Resource{URI: "a:text", CacheFor: time.Minute, CachePublic: true}, "", nil)
	serve(reg, call.Resource{URI: "a:blob", MIMEType: "image/png"}, []byte{1}, nil)
	serve(reg, call.Resource{URI: "a:json"}, number{1}, nil)
	serve(reg, call.Resource{URI: "a:many"}, []mcp.ResourceContents{{Text: "x"}, {URI: "a:y", Text: "y"}}, nil)
	serve(reg, call.Resource{URI: "a:broken"}, "", errors.New("disk on fire"))
	s := calltest.Start(t, reg)
	sameJSON(t, s.Read("a:text").Raw, `{"contents":[{"uri":"a:text","mimeType":"text/plain","text":""}],"ttlMs":60000,"cacheScope":"public"}`)
	sameJSON(t, s.Read("a:blob").Raw, `{"contents":[{"uri":"a:blob","mimeType":"image/png","blob":"AQ=="}],"ttlMs":0,"cacheScope":"private"}`)
	equal(t, s.Read("a:json").Contents, []mcp.ResourceContents{{URI: "a:json", MIMEType: "application/json", Text: `{"n":1}`}})
	equal(t, s.Read("a:many").Contents, []mcp.ResourceContents{{URI: "a:many", Text: "x"}, {URI: "a:y", Text: "y"}})
	failsWith(t, s.Read("a:broken"), mcp.CodeInternalError, "disk on fire")
	equal(t, reg.RemoveResource("a:text"), true)
	failsWith(t, s.Read("a:text"), mcp.CodeInvalidParams, "unknown resource")
}

func complete(s *calltest.Server, ref map[string]string, argument, value string) *calltest.Result {
	return s.Request("completion/complete", map[string]any{
		"ref": ref, "argument": map[string]string{"name": argument, "value": value},
		"context": map[string]any{"arguments": map[string]string{"owner": "ann"}},
	})
}

func TestATemplateGivesItsVariablesTypes(t *testing.T) {
	type page struct {
		ID   int    `json:"id"`
		Path string `json:"path"`
		Lang string `json:"lang" default:"en"`
	}
	const uri = "docs://{id}/{path}{?lang}"
	reg := call.NewRegistry("test", "1")
	call.AddTemplate(reg, call.Resource{URI: uri, Name: "page", Complete: func(_ *call.Context, q call.Completion) (values []string, _ error) {
		for i := range 150 {
			values = append(values, q.Known["owner"]+q.Argument+q.Value+strconv.Itoa(i))
		}
		return values, nil
	}}, func(_ *call.Context, in page) (page, error) {
		if in.ID == 0 {
			return in, call.ErrNotFound
		}
		return in, nil
	})
	s := calltest.Start(t, reg)
	sameJSON(t, listed(t, s, "resources/templates/list", "resourceTemplates"), `[{"uriTemplate":"`+uri+`","name":"page"}]`)
	equal(t, s.Read("docs://7/a%20b").Contents[0].Text, `{"id":7,"path":"a b","lang":"en"}`)
	equal(t, s.Read("docs://7/a?lang=de").Contents[0].Text, `{"id":7,"path":"a","lang":"de"}`)
	failsWith(t, s.Read("docs://x/a"), mcp.CodeInvalidParams, `"id" must be of type integer`)
	failsWith(t, s.Read("docs://0/a", options{Legacy: true}), mcp.CodeResourceNotFound, "docs://0/a")

	res := complete(s, map[string]string{"type": "ref/resource", "uri": uri}, "path", "/")
	equal(t, []any{len(res.Suggestions), res.Suggestions[0]}, []any{100, "annpath/0"})
	says(t, string(res.Raw), `"total":150,"hasMore":true`)
}

func TestAPromptTakesTypedArgumentsAndMayAsk(t *testing.T) {
	type review struct {
		Tone  string `json:"tone" enum:"kind,keen,blunt" description:"How to put it."`
		Lines int    `json:"lines" default:"5"`
	}
	reg := call.NewRegistry("test", "1")
	call.AddPrompt(reg, call.Prompt{Name: "review"}, func(c *call.Context, in review) (mcp.Message, error) {
		file, err := call.Ask[string](c, "Which file?")
		return mcp.Message{Role: mcp.RoleUser, Content: mcp.Blocks{mcp.Text{Text: file}, mcp.Text{Text: in.Tone + strconv.Itoa(in.Lines)}}}, err
	})
	s := calltest.Start(t, reg)
	sameJSON(t, listed(t, s, "prompts/list", "prompts"),
		`[{"name":"review","arguments":[{"name":"tone","description":"How to put it.","required":true},{"name":"lines","required":false}]}]`)
	o := answers(calltest.Accept("main.go"))
	o.Replay = true
	for lines, want := range map[string]string{"9": "kind9", "": "kind5"} {
		equal(t, s.Prompt("review", map[string]string{"tone": "kind", "lines": lines}, o).Messages, []mcp.Message{mcp.User("main.go"), mcp.User(want)})
	}
	failsWith(t, s.Prompt("review", nil), mcp.CodeInvalidParams, `"tone" is required`)
	equal(t, complete(s, map[string]string{"type": "ref/prompt", "name": "review"}, "tone", "K").Suggestions, []string{"kind", "keen"})
	equal(t, reg.RemovePrompt("review"), true)
}
