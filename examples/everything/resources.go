package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/mcp"
)

const watched = "test://watched-resource"

func addResources(reg *call.Registry) {
	call.AddResource(reg, call.Resource{
		URI: "test://static-text", Name: "static-text", Description: "A text.", MIMEType: "text/plain", CacheFor: time.Minute, CachePublic: true,
	}, func(*call.Context) (string, error) { return "This is the content of the static text resource.", nil })

	call.AddResource(reg, call.Resource{URI: "test://static-binary", Name: "static-binary", Description: "A picture.", MIMEType: "image/png"},
		func(*call.Context) ([]byte, error) {
			picture, err := pixel()
			return picture.Data, err
		})

	call.AddResource(reg, call.Resource{URI: watched, Name: "watched-resource", Description: "The time, to subscribe to.", MIMEType: "text/plain"},
		func(*call.Context) (string, error) { return time.Now().Format(time.RFC3339), nil })

	type key struct {
		ID string `json:"id"`
	}
	type record struct {
		key
		TemplateTest bool   `json:"templateTest"`
		Data         string `json:"data"`
	}
	call.AddTemplate(reg, call.Resource{URI: "test://template/{id}/data", Name: "record", Description: "A record by its id.", MIMEType: "application/json"},
		func(_ *call.Context, in key) (record, error) { return record{in, true, "Data for ID: " + in.ID}, nil })
}

func addPrompts(reg *call.Registry) {
	call.AddPrompt(reg, call.Prompt{Name: "test_simple_prompt", Description: "One line."},
		func(*call.Context, struct{}) (string, error) { return "This is a simple prompt for testing.", nil })

	type pair struct {
		First  string `json:"arg1" description:"First test argument"`
		Second string `json:"arg2" description:"Second test argument"`
	}
	call.AddPrompt(reg, call.Prompt{
		Name: "test_prompt_with_arguments", Description: "Two arguments, which can be completed.",
		Complete: func(_ *call.Context, q call.Completion) ([]string, error) {
			words := []string{"paris", "park", "party", "test"}
			return slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, q.Value) }), nil
		},
	}, func(_ *call.Context, in pair) (string, error) {
		return fmt.Sprintf("Prompt with arguments: arg1='%s', arg2='%s'", in.First, in.Second), nil
	})

	type reference struct {
		URI string `json:"resourceUri" description:"URI of the resource to embed"`
	}
	call.AddPrompt(reg, call.Prompt{Name: "test_prompt_with_embedded_resource", Description: "A resource and a line."},
		func(_ *call.Context, in reference) (mcp.Message, error) {
			return mcp.Message{Role: mcp.RoleUser, Content: mcp.Blocks{
				embedded(in.URI, "text/plain", "Embedded resource content for testing."),
				mcp.Text{Text: "Please process the embedded resource above."},
			}}, nil
		})

	call.AddPrompt(reg, call.Prompt{Name: "test_prompt_with_image", Description: "A picture and a line."},
		func(*call.Context, struct{}) ([]mcp.Message, error) {
			picture, err := pixel()
			return []mcp.Message{{Role: mcp.RoleUser, Content: mcp.Blocks{picture}}, mcp.User("Please analyze the image above.")}, err
		})

	call.AddPrompt(reg, call.Prompt{Name: "test_input_required_result_prompt", Description: "A prompt that asks a question."},
		func(c *call.Context, _ struct{}) (string, error) {
			context, err := call.Ask[string](c, "What context should the prompt use?", call.Field{Name: "context"}, call.AskOptions{Key: "user_context"})
			return "Answer in this context: " + context, err
		})
}
