package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/mcp"
)

// outcome says what came of a form.
func outcome[T any](answer T, err error) (string, error) {
	switch {
	case errors.Is(err, call.ErrDeclined):
		return "Elicitation completed: action=decline", nil
	case errors.Is(err, call.ErrDismissed):
		return "Elicitation completed: action=cancel", nil
	case err != nil:
		return "", err
	}
	content, err := json.Marshal(answer)
	return fmt.Sprintf("Elicitation completed: action=accept, content=%s", content), err
}

func said(reply *mcp.Reply, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return "LLM response: " + reply.Text(), nil
}

// enumForm is written by hand for its legacyEnum, which no tag gives.
const enumForm = call.FormSchema(`{"type": "object", "properties": {
	"untitledSingle": {"type": "string", "enum": ["option1", "option2", "option3"]},
	"titledSingle": {"type": "string", "oneOf": [
		{"const": "value1", "title": "First Option"},
		{"const": "value2", "title": "Second Option"},
		{"const": "value3", "title": "Third Option"}]},
	"legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["Option One", "Option Two", "Option Three"]},
	"untitledMulti": {"type": "array", "items": {"type": "string", "enum": ["option1", "option2", "option3"]}},
	"titledMulti": {"type": "array", "items": {"anyOf": [
		{"const": "value1", "title": "First Choice"},
		{"const": "value2", "title": "Second Choice"},
		{"const": "value3", "title": "Third Choice"}]}}
}}`)

func addForms(reg *call.Registry) {
	call.AddTool(reg, call.Tool{Name: "test_sampling", Description: "Ask the client's model.", ReadOnly: true},
		func(c *call.Context, in struct {
			Prompt string `json:"prompt"`
		}) (string, error) {
			return said(call.Sample(c, call.Sampling{Prompt: in.Prompt, MaxTokens: 100}))
		})
	call.AddTool(reg, call.Tool{Name: "test_missing_capability", Description: "Refuse a client without a model.", Needs: mcp.CanSample},
		func(c *call.Context, _ struct{}) (string, error) {
			return said(call.Sample(c, call.Sampling{Prompt: "Say hello."}))
		})

	type account struct {
		Username string `json:"username" description:"User's response"`
		Email    string `json:"email"    description:"User's email address"`
	}
	call.AddTool(reg, call.Tool{Name: "test_elicitation", Description: "Show a form.", ReadOnly: true},
		func(c *call.Context, in struct {
			Message string `json:"message"`
		}) (string, error) {
			return outcome(call.Ask[account](c, in.Message))
		})

	type profile struct {
		Name     string  `json:"name"     default:"John Doe"`
		Age      int     `json:"age"      default:"30"`
		Score    float64 `json:"score"    default:"95.5"`
		Status   string  `json:"status"   default:"active" enum:"active,inactive,pending"`
		Verified bool    `json:"verified" default:"true"`
	}
	addPlain(reg, "test_elicitation_sep1034_defaults", "Show a form with defaults.", func(c *call.Context) (string, error) {
		return outcome(call.Ask[profile](c, "Review your profile."))
	})
	addPlain(reg, "test_elicitation_sep1330_enums", "Show a form with every kind of choice.", func(c *call.Context) (string, error) {
		return outcome(call.Ask[map[string]any](c, "Make your choices.", enumForm))
	})
}

func nameQuestion(key, message string) *call.Question[string] {
	return call.FormQuestion[string](message, call.Field{Name: "name"}, call.AskOptions{Key: key})
}

func askName(c *call.Context) (string, error) {
	return call.Ask[string](c, "What is your name?", call.Field{Name: "name"}, call.AskOptions{Key: "user_name"})
}

func greetUser(c *call.Context) (string, error) {
	name, err := askName(c)
	if err != nil {
		return "", err
	}
	return "Hello, " + name + "!", nil
}

// confirmState goes on only if the node has accepted the client's requestState.
func confirmState(c *call.Context) (string, error) {
	ok, err := call.Ask[bool](c, "Please confirm", call.Field{Name: "ok"}, call.AskOptions{Key: "confirm"})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("state-ok, confirmed: %t", ok), nil
}

// askWhatWorks asks, in one round, each question that the capabilities allow.
func askWhatWorks(c *call.Context, can func(mcp.Capabilities) bool) (string, error) {
	var round []call.AnyQuestion
	if can(mcp.CanAskForm) {
		round = append(round, nameQuestion("user_name", "What is your name?"))
	}
	if can(mcp.CanSample) {
		round = append(round, call.SampleQuestion(call.Sampling{Prompt: "Generate a greeting", MaxTokens: 50}, call.AskOptions{Key: "greeting"}))
	}
	if can(mcp.CanListRoots) {
		round = append(round, call.RootsQuestion(call.AskOptions{Key: "client_roots"}))
	}
	if err := call.AskAll(c, round...); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d answered", len(round)), nil
}

func addRounds(reg *call.Registry) {
	const prefix = "test_input_required_result_"
	addPlain(reg, "test_streaming_elicitation", "Ask for a name.", greetUser)
	addPlain(reg, prefix+"elicitation", "Ask for a name.", greetUser)
	addPlain(reg, prefix+"request_state", "Ask for a confirmation.", confirmState)
	addPlain(reg, prefix+"tampered_state", "Ask for a confirmation.", confirmState)
	addPlain(reg, prefix+"sampling", "Ask the client's model.", func(c *call.Context) (string, error) {
		return said(call.Sample(c, call.Sampling{Prompt: "What is the capital of France?", MaxTokens: 100}, call.AskOptions{Key: "capital_question"}))
	})
	addPlain(reg, prefix+"list_roots", "Return the client's roots.", func(c *call.Context) ([]mcp.Root, error) {
		return call.Roots(c, call.AskOptions{Key: "client_roots"})
	})
	addPlain(reg, prefix+"multiple_inputs", "Ask three things in one round.", func(c *call.Context) (string, error) {
		return askWhatWorks(c, func(mcp.Capabilities) bool { return true })
	})
	addPlain(reg, prefix+"capabilities", "Ask only what the client can answer.", func(c *call.Context) (string, error) {
		return askWhatWorks(c, c.Can)
	})
	addPlain(reg, prefix+"multi_round", "Ask two things in turn.", func(c *call.Context) (string, error) {
		name, err := call.Ask[string](c, "Step 1: What is your name?", call.Field{Name: "name"}, call.AskOptions{Key: "step1"})
		if err != nil {
			return "", err
		}
		color, err := call.Ask[string](c, "Step 2: What is your favorite color?", call.Field{Name: "color"}, call.AskOptions{Key: "step2"})
		if err != nil {
			return "", err
		}
		return name + " likes " + color, nil
	})
}
