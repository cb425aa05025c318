package cli

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/callstead/callstead/call"
)

// runShop runs an author's program, which has one tool and one flag.
func runShop(t *testing.T, flagName, line string) ran {
	own := flag.NewFlagSet("shop", flag.ContinueOnError)
	greeting := own.String(flagName, "Hello", "how to greet")
	reg := call.NewRegistry("shop", "1.0.0")
	call.AddTool(reg, call.Tool{Name: "greet", Description: "Greet someone."}, func(c *call.Context, _ struct{}) (string, error) {
		c.Progress(1, 2, "asking")
		name, err := call.Ask[string](c, "Who are you?")
		return *greeting + ", " + name, err
	})
	var stdout, stderr strings.Builder
	a := &app{reg: reg, name: "shop", stdin: strings.NewReader(""), stdout: &stdout, stderr: &stderr}
	code := a.run(t.Context(), adoptFlags(a.rootCommand(), own), strings.Fields(line))
	return ran{code, stdout.String(), stderr.String()}
}

func TestWithNoURLAProgramCallsAndListsItsOwnTools(t *testing.T) {
	for _, era := range []string{"modern", "legacy"} {
		runShop(t, "greeting", "call --era "+era+" --answer value=Ann greet").want(t, exitOK, "Hello, Ann", "[PROGRESS] 1/2 - asking")
	}
	runShop(t, "greeting", "call --demo echo --text hi").want(t, exitOK, "hi")
	if r := runShop(t, "greeting", "list"); r.code != exitOK || !strings.Contains(r.stdout, "Greet someone.") || strings.Contains(r.stdout, "echo") {
		t.Errorf("%+v", r)
	}
}

func TestAProgramsOwnFlagsComeFromTheCommandLineOrTheEnvironment(t *testing.T) {
	t.Setenv("CALLSTEAD_GREETING", "Hi")
	runShop(t, "greeting", "call --answer value=Ann greet").want(t, exitOK, "Hi, Ann")
	runShop(t, "greeting", "call --greeting Ahoy --answer value=Ann greet").want(t, exitOK, "Ahoy, Ann")
	runShop(t, "H", "call --H Ahoy --answer value=Ann greet").want(t, exitOK, "Ahoy, Ann")
}

func TestAProgramsFlagMayNotHideOneOfACommand(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, `--data, which "shop serve" has already`) {
			t.Errorf("got %s", got)
		}
	}()
	runShop(t, "data", "version")
}
