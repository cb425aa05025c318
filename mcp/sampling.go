package mcp

import "encoding/json"

// ModelPreferences guide the client's choice of a model.
type ModelPreferences struct {
	// Hints are parts of model names, best first.
	Hints []string
	// Cost, Speed and Intelligence say how much each matters, from 0 to 1.
	Cost, Speed, Intelligence float64
}

// MarshalJSON returns the protocol's ModelPreferences object.
func (p ModelPreferences) MarshalJSON() ([]byte, error) {
	type hint struct {
		Name string `json:"name"`
	}
	hints := make([]hint, len(p.Hints))
	for i, name := range p.Hints {
		hints[i].Name = name
	}
	return json.Marshal(struct {
		Hints        []hint  `json:"hints,omitempty"`
		Cost         float64 `json:"costPriority,omitempty"`
		Speed        float64 `json:"speedPriority,omitempty"`
		Intelligence float64 `json:"intelligencePriority,omitempty"`
	}{hints, p.Cost, p.Speed, p.Intelligence})
}

// A Reply is what the client's model said.
type Reply struct {
	Role    Role   `json:"role"`
	Content Blocks `json:"content"`
	Model   string `json:"model"`
	// StopReason is "endTurn", "stopSequence", "maxTokens", "toolUse", another or none.
	StopReason string `json:"stopReason,omitempty"`
	Meta       Meta   `json:"_meta,omitempty"`
}

// Text returns the reply's text blocks, one to a line.
func (r *Reply) Text() string { return r.Content.Text() }

// A ToolUse is a model's request to call a tool.
type ToolUse struct {
	ID    string          `json:"id"`
	Name  string          `json:"name"`
	Input json.RawMessage `json:"input"`
	Meta  Meta            `json:"_meta,omitempty"`
}

// A ToolOutput hands a model the result of the [ToolUse] with that ID.
type ToolOutput struct {
	ID string `json:"toolUseId"`
	ToolResult
}

func (ToolUse) content()    {}
func (ToolOutput) content() {}

// MarshalJSON returns the block with its type.
func (u ToolUse) MarshalJSON() ([]byte, error) {
	type fields ToolUse
	if len(u.Input) == 0 {
		u.Input = json.RawMessage("{}")
	}
	return block("tool_use", fields(u))
}

// MarshalJSON returns the block with its type.
func (o ToolOutput) MarshalJSON() ([]byte, error) {
	type fields ToolOutput
	return block("tool_result", fields(o))
}
