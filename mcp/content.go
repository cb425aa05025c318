package mcp

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// A Role is a side of a conversation.
type Role string

// The two roles.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
)

// Meta is a _meta object: what the protocol carries for its users and does not read.
type Meta map[string]any

// Annotations tell a client how to use a piece of content or a resource.
type Annotations struct {
	Audience []Role `json:"audience,omitempty"`
	// Priority runs from 0, optional, to 1, required.
	Priority     *float64  `json:"priority,omitempty"`
	LastModified time.Time `json:"lastModified,omitzero"`
}

// Content is one block of a result or a message: [Text], [Image], [Audio],
// [ResourceLink] or [EmbeddedResource], and in sampling [ToolUse] or [ToolOutput].
type Content interface {
	json.Marshaler
	content()
}

// Text is a block of text.
type Text struct {
	Text        string      `json:"text"`
	Annotations Annotations `json:"annotations,omitzero"`
	Meta        Meta        `json:"_meta,omitempty"`
}

// An Image is a picture. Data holds its bytes, not their base64 form.
type Image struct {
	Data        []byte      `json:"data"`
	MIMEType    string      `json:"mimeType"`
	Annotations Annotations `json:"annotations,omitzero"`
	Meta        Meta        `json:"_meta,omitempty"`
}

// Audio is a sound. Data holds its bytes, not their base64 form.
type Audio Image

// A ResourceLink points to a resource that the client may read.
type ResourceLink struct {
	URI         string      `json:"uri"`
	Name        string      `json:"name"`
	Title       string      `json:"title,omitempty"`
	Description string      `json:"description,omitempty"`
	MIMEType    string      `json:"mimeType,omitempty"`
	Size        int64       `json:"size,omitempty"`
	Icons       []Icon      `json:"icons,omitempty"`
	Annotations Annotations `json:"annotations,omitzero"`
	Meta        Meta        `json:"_meta,omitempty"`
}

// An EmbeddedResource carries the contents of a resource.
type EmbeddedResource struct {
	Resource    ResourceContents `json:"resource"`
	Annotations Annotations      `json:"annotations,omitzero"`
	Meta        Meta             `json:"_meta,omitempty"`
}

func (Text) content()             {}
func (Image) content()            {}
func (Audio) content()            {}
func (ResourceLink) content()     {}
func (EmbeddedResource) content() {}

// MarshalJSON returns the block with its type.
func (t Text) MarshalJSON() ([]byte, error) {
	type fields Text
	return block("text", fields(t))
}

// MarshalJSON returns the block with its type.
func (i Image) MarshalJSON() ([]byte, error) { return media("image", i) }

// MarshalJSON returns the block with its type.
func (a Audio) MarshalJSON() ([]byte, error) { return media("audio", Image(a)) }

// MarshalJSON returns the block with its type.
func (l ResourceLink) MarshalJSON() ([]byte, error) {
	type fields ResourceLink
	return block("resource_link", fields(l))
}

// MarshalJSON returns the block with its type.
func (r EmbeddedResource) MarshalJSON() ([]byte, error) {
	type fields EmbeddedResource
	return block("resource", fields(r))
}

func media(kind string, m Image) ([]byte, error) {
	type fields Image
	if m.Data == nil {
		m.Data = []byte{}
	}
	return block(kind, fields(m))
}

// block puts the type before fields, of which there is at least one.
func block(kind string, fields any) ([]byte, error) {
	object, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return append([]byte(`{"type":"`+kind+`",`), object[1:]...), nil
}

// Blocks is a list of content.
type Blocks []Content

// Text returns the text blocks, one to a line.
func (b Blocks) Text() string {
	var lines []string
	for _, c := range b {
		if t, ok := c.(Text); ok {
			lines = append(lines, t.Text)
		}
	}
	return strings.Join(lines, "\n")
}

// MarshalJSON returns an array, also for nil.
func (b Blocks) MarshalJSON() ([]byte, error) {
	if len(b) == 0 {
		return []byte("[]"), nil
	}
	return json.Marshal([]Content(b))
}

// UnmarshalJSON reads an array of blocks, or a single block.
func (b *Blocks) UnmarshalJSON(data []byte) error {
	list := []json.RawMessage{data}
	if len(data) == 0 || data[0] != '{' {
		list = nil
		if err := json.Unmarshal(data, &list); err != nil {
			return fmt.Errorf("content must be a block or an array of blocks, not %.40s", data)
		}
	}
	*b = nil
	for _, item := range list {
		var head struct{ Type string }
		if json.Unmarshal(item, &head) != nil || blockReaders[head.Type] == nil {
			return fmt.Errorf("%.60s is no content block of a known type", item)
		}
		c, err := blockReaders[head.Type](item)
		if err != nil {
			return fmt.Errorf("a block of type %s: %w", head.Type, err)
		}
		*b = append(*b, c)
	}
	return nil
}

var blockReaders = map[string]func([]byte) (Content, error){
	"text":          readBlock[Text],
	"image":         readBlock[Image],
	"audio":         readBlock[Audio],
	"resource_link": readBlock[ResourceLink],
	"resource":      readBlock[EmbeddedResource],
	"tool_use":      readBlock[ToolUse],
	"tool_result":   readBlock[ToolOutput],
}

func readBlock[C Content](data []byte) (Content, error) {
	var c C
	err := json.Unmarshal(data, &c)
	return c, err
}
