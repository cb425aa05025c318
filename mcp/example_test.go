package mcp_test

import (
	"encoding/json"
	"fmt"

	"github.com/callstead/callstead/mcp"
)

// A handler returns Blocks to send more than one kind of content.
func ExampleBlocks() {
	blocks := mcp.Blocks{
		mcp.Text{Text: "Sales rose."},
		mcp.ResourceLink{URI: "shop://reports/7", Name: "report"},
	}
	data, _ := json.Marshal(blocks)
	fmt.Println(blocks.Text())
	fmt.Println(string(data))
	// Output:
	// Sales rose.
	// [{"type":"text","text":"Sales rose."},{"type":"resource_link","uri":"shop://reports/7","name":"report"}]
}

func ExampleCapabilities() {
	var declared mcp.Capabilities
	_ = json.Unmarshal([]byte(`{"elicitation": {"form": {}}, "roots": {}}`), &declared)
	fmt.Println(declared)
	fmt.Println(declared.Has(mcp.CanAskForm), declared.Has(mcp.CanAskForm|mcp.CanSample))
	// Output:
	// elicitation.form, roots
	// true false
}

// A prompt may return a conversation, and sampling may continue one.
func ExampleMessage() {
	data, _ := json.Marshal([]mcp.Message{mcp.User("Tea or coffee?"), mcp.Assistant("Tea.")})
	fmt.Println(string(data))
	// Output:
	// [{"role":"user","content":{"type":"text","text":"Tea or coffee?"}},{"role":"assistant","content":{"type":"text","text":"Tea."}}]
}
