package mcp

import (
	"encoding/json"
)

// A ToolResult is all that a tool can return.
type ToolResult struct {
	Content Blocks `json:"content"`
	// Structured is the JSON that the tool's output schema describes.
	Structured json.RawMessage `json:"structuredContent,omitempty"`
	// IsError says that the tool failed, for the reason that Content gives.
	IsError bool `json:"isError,omitempty"`
	Meta    Meta `json:"_meta,omitempty"`
}

// Text returns the result's text blocks, one to a line.
func (r *ToolResult) Text() string { return r.Content.Text() }

// ResourceContents is the text or the bytes of a resource.
type ResourceContents struct {
	URI      string `json:"uri"`
	MIMEType string `json:"mimeType,omitempty"`
	Text     string `json:"text,omitempty"`
	// Blob, unless it is nil, is sent in place of Text.
	Blob []byte `json:"blob,omitzero"`
	Meta Meta   `json:"_meta,omitempty"`
}

// MarshalJSON returns an object with either text or blob, however empty.
func (r ResourceContents) MarshalJSON() ([]byte, error) {
	type fields ResourceContents
	object := struct {
		fields
		Text *string `json:"text,omitempty"`
	}{fields: fields(r)}
	if r.Blob == nil {
		object.Text = &r.Text
	}
	return json.Marshal(object)
}

// A Message is one turn of a conversation, in a prompt or in sampling.
type Message struct {
	Role    Role   `json:"role"`
	Content Blocks `json:"content"`
	Meta    Meta   `json:"_meta,omitempty"`
}

// User returns a message of text from the user.
func User(text string) Message { return Message{Role: RoleUser, Content: Blocks{Text{Text: text}}} }

// Assistant returns a message of text from the model.
func Assistant(text string) Message {
	return Message{Role: RoleAssistant, Content: Blocks{Text{Text: text}}}
}

// MarshalJSON writes a single block without an array, as every protocol version can read it.
func (m Message) MarshalJSON() ([]byte, error) {
	type fields Message
	if len(m.Content) != 1 {
		return json.Marshal(fields(m))
	}
	return json.Marshal(struct {
		fields
		Content Content `json:"content"`
	}{fields(m), m.Content[0]})
}

// A Root is a folder or file that the client lets the server work on.
type Root struct {
	URI  string `json:"uri"`
	Name string `json:"name,omitempty"`
	Meta Meta   `json:"_meta,omitempty"`
}
