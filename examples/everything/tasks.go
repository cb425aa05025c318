package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/mcp"
)

func addTasks(reg *call.Registry) {
	task := func(name, description string, mode call.TaskMode) call.Tool {
		return call.Tool{Name: name, Description: description, Durable: true, Task: mode}
	}

	call.AddTool(reg, call.Tool{Name: "greet", Description: "Greet someone, never as a task.", ReadOnly: true},
		func(_ *call.Context, in struct {
			Name string `json:"name" default:"World"`
		}) (string, error) {
			return "Hello, " + in.Name + "!", nil
		})

	type computation struct {
		Seconds float64 `json:"seconds" min:"0" max:"86400" default:"1"`
		Label   string  `json:"label"   default:"job"`
	}
	call.AddTool(reg, task("slow_compute", "Sleep, then answer.", call.TaskOptional), func(c *call.Context, in computation) (string, error) {
		if err := call.Sleep(c, time.Duration(in.Seconds*float64(time.Second))); err != nil {
			return "", err
		}
		return fmt.Sprintf("%s took %g seconds", in.Label, in.Seconds), nil
	})

	call.AddTool(reg, task("failing_job", "Fail after a second.", call.TaskRequired), func(c *call.Context, _ struct{}) (string, error) {
		if err := call.Sleep(c, time.Second); err != nil {
			return "", err
		}
		return "", errors.New("the job failed, as it always does")
	})

	call.AddTool(reg, task("protocol_error_job", "End with a JSON-RPC error.", call.TaskOptional), func(*call.Context, struct{}) (string, error) {
		return "", mcp.Errorf(mcp.CodeInternalError, "the job broke, as it always does")
	})

	type file struct {
		Name string `json:"filename" default:"example.txt"`
	}
	call.AddTool(reg, task("confirm_delete", "Ask inside a task.", call.TaskOptional), func(c *call.Context, in file) (string, error) {
		if err := call.Confirm(c, "Delete "+in.Name+"?"); err != nil {
			return "", err
		}
		return "would delete " + in.Name, nil
	})

	call.AddTool(reg, task("multi_input", "Ask two things at once inside a task.", call.TaskOptional), func(c *call.Context, _ struct{}) (string, error) {
		first, second := nameQuestion("first", "Who is first?"), nameQuestion("second", "Who is second?")
		if err := call.AskAll(c, first, second); err != nil {
			return "", err
		}
		a, _ := first.Answer()
		b, _ := second.Answer()
		return a + ", then " + b, nil
	})

	later := task("test_tool_with_task", "Ask for a name, then go on as a task.", call.TaskRequired)
	later.TaskLater = true
	call.AddTool(reg, later, func(c *call.Context, _ struct{}) (string, error) {
		greeting, err := greetUser(c)
		if err != nil {
			return "", err
		}
		return greeting, call.BeginTask(c)
	})
}
