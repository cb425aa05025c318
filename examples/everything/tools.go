package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"image"
	"image/png"
	"sync"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/mcp"
)

// pixel returns a picture of one black pixel.
func pixel() (mcp.Image, error) {
	var file bytes.Buffer
	err := png.Encode(&file, image.NewGray(image.Rect(0, 0, 1, 1)))
	return mcp.Image{Data: file.Bytes(), MIMEType: "image/png"}, err
}

// silence is a WAV file of two samples: 8 kHz, 8 bits, one channel.
const silence = "RIFF\x26\x00\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x40\x1f\x00\x00\x01\x00\x08\x00data\x02\x00\x00\x00\x80\x80"

func embedded(uri, mimeType, text string) mcp.EmbeddedResource {
	return mcp.EmbeddedResource{Resource: mcp.ResourceContents{URI: uri, MIMEType: mimeType, Text: text}}
}

func addContent(reg *call.Registry) {
	addPlain(reg, "test_simple_text", "Return text.", func(*call.Context) (string, error) {
		return "This is a simple text response for testing.", nil
	})
	addPlain(reg, "test_image_content", "Return a picture.", func(*call.Context) (mcp.Image, error) { return pixel() })
	addPlain(reg, "test_audio_content", "Return a sound.", func(*call.Context) (mcp.Audio, error) {
		return mcp.Audio{Data: []byte(silence), MIMEType: "audio/wav"}, nil
	})
	addPlain(reg, "test_embedded_resource", "Return a resource.", func(*call.Context) (mcp.Content, error) {
		return embedded("test://embedded-resource", "text/plain", "This is an embedded resource content."), nil
	})
	addPlain(reg, "test_multiple_content_types", "Return text, a picture and a resource.", func(*call.Context) (mcp.Blocks, error) {
		picture, err := pixel()
		return mcp.Blocks{
			mcp.Text{Text: "Multiple content types test:"},
			picture,
			embedded("test://mixed-content-resource", "application/json", `{"test":"data","value":123}`),
		}, err
	})
	addPlain(reg, "test_error_handling", "Fail.", func(*call.Context) (string, error) {
		return "", errors.New("this tool intentionally returns an error for testing")
	})
}

// inStages reports three stages, a moment apart.
func inStages(c *call.Context, report func(stage int)) (string, error) {
	for stage := range 3 {
		report(stage)
		select {
		case <-time.After(50 * time.Millisecond):
		case <-c.Done():
			return "", c.Err()
		}
	}
	return "done", nil
}

func addReports(reg *call.Registry) {
	lines := []string{"Tool execution started", "Tool processing data", "Tool execution completed"}
	logging := func(c *call.Context) (string, error) {
		return inStages(c, func(stage int) { c.Infof("%s", lines[stage]) })
	}
	addPlain(reg, "test_tool_with_logging", "Log three lines.", logging)
	addPlain(reg, "test_logging_tool", "Log three lines, if the request names a level.", logging)
	addPlain(reg, "test_tool_with_progress", "Report progress three times.", func(c *call.Context) (string, error) {
		return inStages(c, func(stage int) { c.Progress(float64(50*stage), 100, "") })
	})
	addPlain(reg, "test_reconnection", "Take long enough to get a stream that can be resumed.", func(c *call.Context) (string, error) {
		return "done", call.Sleep(c, 500*time.Millisecond)
	})
}

const contactSchema = `{
	"$schema": "https://json-schema.org/draft/2020-12/schema",
	"type": "object",
	"$defs": {
		"address": {
			"$anchor": "addressDef",
			"type": "object",
			"properties": {"street": {"type": "string"}, "city": {"type": "string"}}
		}
	},
	"properties": {
		"name": {"type": "string"},
		"address": {"$ref": "#/$defs/address"},
		"contactMethod": {"type": "string", "enum": ["phone", "email"]},
		"phone": {"type": "string"},
		"email": {"type": "string"}
	},
	"allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
	"if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
	"then": {"required": ["phone"]},
	"else": {"required": ["email"]},
	"additionalProperties": false
}`

func addSchemas(reg *call.Registry) {
	call.AddTool(reg, call.Tool{
		Name: "json_schema_2020_12_tool", Description: "Tool with JSON Schema 2020-12 features",
		ReadOnly: true, InputSchema: json.RawMessage(contactSchema),
	}, func(_ *call.Context, contact map[string]any) (map[string]any, error) { return contact, nil })

	type routed struct {
		Region   string `json:"region"             header:"Region"`
		Priority int    `json:"priority,omitempty" header:"Priority"`
	}
	call.AddTool(reg, call.Tool{Name: "test_custom_headers", Description: "Take arguments that travel as headers too.", ReadOnly: true},
		func(_ *call.Context, in routed) (routed, error) { return in, nil })
}

func addChanges(reg *call.Registry) {
	const description = "Added at run time."
	answer := func(*call.Context, struct{}) (string, error) { return description, nil }
	call.AddTool(reg, call.Tool{Name: "test_trigger_tool_change", Description: "Change the list of tools."},
		replacing(reg.RemoveTool, func(name string) { call.AddTool(reg, call.Tool{Name: name, Description: description}, answer) }))
	call.AddTool(reg, call.Tool{Name: "test_trigger_prompt_change", Description: "Change the list of prompts."},
		replacing(reg.RemovePrompt, func(name string) { call.AddPrompt(reg, call.Prompt{Name: name, Description: description}, answer) }))
	call.AddTool(reg, call.Tool{Name: "test_trigger_resource_update", Description: "Tell the subscribers of " + watched + "."},
		func(*call.Context, struct{}) (string, error) {
			reg.ResourceUpdated(watched)
			return "updated", nil
		})
}

// replacing returns a handler that adds an entry in place of the one that it
// added last. The name is random, so the cluster's list changes whichever
// process runs it.
func replacing(remove func(name string) bool, add func(name string)) func(*call.Context, struct{}) (string, error) {
	var mu sync.Mutex
	var name string
	return func(*call.Context, struct{}) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		remove(name)
		name = "test_dynamic_" + rand.Text()
		add(name)
		return "added " + name, nil
	}
}
