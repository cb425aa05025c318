package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestANewProjectBuildsAndPassesAsWritten(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my projects", "log")
	if r := runProgram(t.Context(), "", "new", dir, "--local", ".."); r.code != exitOK {
		t.Fatalf("%+v", r)
	}
	for _, step := range []struct{ line, want string }{
		{"test -v", "--- PASS: TestBookAsksForTheGuests"},
		{"run . call --answer guests=3 book --name Ann", `{"name":"Ann","guests":3}`},
	} {
		cmd := exec.CommandContext(t.Context(), "go", strings.Fields(step.line)...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), step.want) {
			t.Errorf("go %s: %v, want %s in:\n%s", step.line, err, step.want, out)
		}
	}
}

func TestNewWritesNothingIfItRefuses(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.CopyFS("taken", fstest.MapFS{"main.go": {Data: []byte("mine")}}); err != nil {
		t.Fatal(err)
	}
	runProgram(t.Context(), "", "new", "taken").want(t, exitUsage, "", "taken already has a main.go")
	runProgram(t.Context(), "", "new", `a"b`).want(t, exitUsage, "", "cannot name a project")
	runProgram(t.Context(), "", "new", "shop", "--local", "taken").want(t, exitUsage, "", "taken is not a checkout")
	top, _ := filepath.Glob("*")
	inside, _ := filepath.Glob("taken/*")
	if text, _ := os.ReadFile("taken/main.go"); string(text) != "mine" || len(top) != 1 || len(inside) != 1 {
		t.Errorf("main.go is %q, beside %q and %q", text, top, inside)
	}
}

func TestNewPinsItsOwnVersionAndSaysWhenThatCannotBeFetched(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("GOPROXY", "off")
	t.Setenv("GONOPROXY", "none")
	version = "v0.0.1-absent"
	defer func() { version = "" }()
	runProgram(t.Context(), "", "new", "shop").want(t, exitFailed, "", "wrote shop", "--local")
	if mod, _ := os.ReadFile("shop/go.mod"); !strings.Contains(string(mod), "require "+modulePath+" v0.0.1-absent") {
		t.Errorf("go.mod is:\n%s", mod)
	}
}
