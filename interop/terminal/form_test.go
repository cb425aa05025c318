//go:build unix

package terminal

import (
	"strings"
	"testing"
)

func TestANewUserFillsInEveryKindOfField(t *testing.T) {
	term := open(t)
	term.run("callstead call profile")
	term.see("? Tell us about yourself", "┃ Name", "esc decline")
	term.press("Enter")
	term.see("Name is required")
	term.enter("Ann")

	term.see("┃ Email (optional)")
	term.enter("ann")
	term.see("Email must be an email address")
	term.enter("@example.com")

	term.see("┃ Age", "In years (18 to 120)")
	term.enter("7")
	term.see("Age must be 18 to 120")
	term.enter("0")

	term.see("┃ Budget", "9.5")
	term.press("Enter")

	term.see("┃ Plan", "> Free")
	term.press("Down")
	term.see("> Professional")
	term.press("Enter")

	term.see("┃ Toppings", "ham", "olives", "basil")
	term.press("Enter")
	term.see("Toppings must have at least 1 item")
	term.press("Space", "Down", "Down", "Space")
	term.see("[x] ham", "[x] basil")
	term.press("Enter")

	term.see("┃ Send news?", "(•) No")
	term.press("Left")
	term.see("(•) Yes")
	term.press("Enter")

	screen := term.see("Plan: Professional", "Toppings: ham, basil", "[DONE]", "exit 0")
	const want = `{"age":70,"budget":9.5,"email":"ann@example.com","name":"Ann","news":true,"plan":"pro","toppings":["ham","basil"]}`
	if !strings.Contains(strings.ReplaceAll(screen, "\n", ""), want) || strings.Contains(screen, "┃") {
		t.Errorf("want the form gone, and the tool to have got %s", want)
	}
}

func TestEnterTakesTheDefaultsAndSkipsWhatIsOptional(t *testing.T) {
	term := open(t)
	term.run("callstead call lunch")
	term.see("small", "> large", "[ ] rice", "[x] soup", "> (none)")
	for _, field := range []string{"size", "sides", "sauce", "bag"} {
		term.see("┃ " + field)
		term.press("Enter")
	}
	term.see(`{"bag":true,"sides":["soup"],"size":"large"}`, "exit 0")
}

func TestAQuestionCanBeAnsweredDeclinedOrDismissed(t *testing.T) {
	term := open(t)
	term.run("callstead call quiz --n 3")
	term.see("┃ value")
	term.enter("4")
	term.see("value: 4", "┃ value")
	term.press("Escape")
	term.see("declined", "┃ value")
	term.press("C-x")
	term.see(`{"value":4}`, `{"action":"decline"}`, `{"action":"cancel"}`, "exit 0")
}

func TestALinkIsShownAndNeedsConsent(t *testing.T) {
	term := open(t)
	term.run("callstead call login")
	term.see("Open https://example.com/login", "(•) Decline")
	term.press("y")
	term.see(`{"action":"accept"}`, "exit 0")
}

func TestSamplingIsAnsweredByHand(t *testing.T) {
	term := open(t)
	term.run("callstead call poem")
	term.see("write a poem", "┃ Reply as the model")
	term.enter("roses are red")
	term.see(`"text":"roses are red"`, "exit 0")
}

func TestCtrlCInAFormCancelsTheCallAndRestoresTheTerminal(t *testing.T) {
	term := open(t)
	term.run("callstead call --era legacy profile")
	term.see("┃ Name")
	term.press("C-c")
	term.see("cancelled after", "exit 130")
	term.toolSaw("cancelled")
	term.enter("echo $((6 * 7))")
	term.see("$ echo $((6 * 7))\n42")
}

func TestATimeoutClosesAnOpenForm(t *testing.T) {
	term := open(t)
	term.run("callstead call --timeout 1s profile")
	if screen := term.see("gave up after 1s", "exit 124"); strings.Contains(screen, "┃") {
		t.Error("the form is still there")
	}
}

func TestProgressIsALiveBarUntilCtrlC(t *testing.T) {
	term := open(t)
	term.enter("callstead call wait")
	term.see("[INFO] waiting", "█░", "2/5 - waiting")
	term.toolSaw("waiting")
	term.press("C-c")
	screen := term.see("cancelled after")
	term.toolSaw("cancelled")
	if strings.Count(screen, "2/5") != 1 || strings.Contains(screen, "[PROGRESS]") {
		t.Error("want one bar, drawn in place")
	}
	term.enter("echo exit $?")
	term.see("exit 130")
}

func TestAServerCannotTakeOverTheTerminal(t *testing.T) {
	term := open(t)
	term.run("callstead call hostile")
	term.see(`? \x1b]0;owned`, `┃ \x1b[2Jgotcha`)
	term.press("Enter")
	term.see("$ callstead call hostile", "exit 0")
	if title := term.tmux("display-message", "-p", "#{pane_title}"); strings.Contains(title, "owned") {
		t.Errorf("the window's title is %q", title)
	}
}

func TestNoColorLeavesNoColour(t *testing.T) {
	for setting, coloured := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=yes": false} {
		term := open(t)
		term.run(setting + " callstead call quiz --n 1")
		term.see("┃ value")
		_, form, _ := strings.Cut(term.tmux("capture-pane", "-p", "-e"), "Pick a number")
		if got := strings.Contains(form, "\x1b[36m"); got != coloured {
			t.Errorf("with %s the form is %q", setting, form)
		}
	}
}
