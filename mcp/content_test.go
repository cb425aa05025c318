package mcp_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/callstead/callstead/mcp"
)

func TestEveryKindOfContentHasTheProtocolsForm(t *testing.T) {
	for want, block := range map[string]mcp.Content{
		`{"type":"text","text":""}`: mcp.Text{},
		`{"type":"text","text":"a","annotations":{"audience":["user"],"priority":0}}`: mcp.Text{
			Text: "a", Annotations: mcp.Annotations{Audience: []mcp.Role{mcp.RoleUser}, Priority: new(0.0)}},
		`{"type":"image","data":"AQ==","mimeType":"image/png"}`:  mcp.Image{Data: []byte{1}, MIMEType: "image/png"},
		`{"type":"audio","data":"","mimeType":"audio/wav"}`:      mcp.Audio{Data: []byte{}, MIMEType: "audio/wav"},
		`{"type":"resource_link","uri":"a:b","name":"b"}`:        mcp.ResourceLink{URI: "a:b", Name: "b"},
		`{"type":"resource","resource":{"uri":"a:b","text":""}}`: mcp.EmbeddedResource{Resource: mcp.ResourceContents{URI: "a:b"}},
		`{"type":"resource","resource":{"uri":"a:b","blob":""}}`: mcp.EmbeddedResource{Resource: mcp.ResourceContents{URI: "a:b", Blob: []byte{}}},
		`{"type":"tool_use","id":"1","name":"f","input":{}}`:     mcp.ToolUse{ID: "1", Name: "f", Input: json.RawMessage(`{}`)},
		`{"type":"tool_result","toolUseId":"1","content":[],"isError":true}`: mcp.ToolOutput{
			ID: "1", ToolResult: mcp.ToolResult{IsError: true}},
	} {
		if got, err := json.Marshal(block); err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
		var back mcp.Blocks
		if err := json.Unmarshal([]byte(want), &back); err != nil || !reflect.DeepEqual(back, mcp.Blocks{block}) {
			t.Errorf("%s reads as %#v, %v", want, back, err)
		}
	}
}

func TestAMessageOfOneBlockHasNoArray(t *testing.T) {
	two := mcp.Message{Role: mcp.RoleAssistant, Content: mcp.Blocks{mcp.Text{Text: "b"}, mcp.Text{Text: "c"}}}
	got, err := json.Marshal([]mcp.Message{mcp.User("a"), two})
	const want = `[{"role":"user","content":{"type":"text","text":"a"}},` +
		`{"role":"assistant","content":[{"type":"text","text":"b"},{"type":"text","text":"c"}]}]`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
