package call_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/call/calltest"
	"github.com/callstead/callstead/mcp"
)

// asks checks the schema of the form's only field, and the answer that the handler gets.
func asks[T any](t *testing.T, field string, given any, want T, how ...call.FormOption) {
	t.Helper()
	res := inside(t, answers(calltest.Accept(given)), func(c *call.Context) {
		got, err := call.Ask[T](c, "Well?", how...)
		is(t, err, nil)
		equal(t, got, want)
	})
	sameJSON(t, res.Questions[0].Schema, `{"type":"object",`+field+`}`)
}

func TestEachTypeOfAnswerHasItsForm(t *testing.T) {
	required := func(schema string) string { return `"required":["value"],"properties":{"value":` + schema + `}` }
	titled := call.Field{Choices: []call.Choice{{Value: "s", Title: "Small"}, {Value: "m"}}}
	const titles = `[{"const":"s","title":"Small"},{"const":"m","title":"m"}]`
	noon := time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

	asks(t, required(`{"type":"boolean"}`), false, false)
	asks(t, required(`{"type":"number"}`), "1.5", 1.5)
	asks(t, required(`{"type":"string","format":"date-time"}`), noon, noon)
	asks(t, required(`{"type":"integer","minimum":0,"maximum":9}`), 4, 4, call.Field{Min: new(0.0), Max: new(9.0)})
	asks(t, required(`{"type":"string","title":"T","description":"D","minLength":2,"pattern":"@","format":"email"}`), "a@b.example", "a@b.example",
		call.Field{Title: "T", Description: "D", Min: new(2.0), Pattern: "@", Format: "email"})
	asks(t, required(`{"type":"string","enum":["a","b"]}`), "b", "b", call.Field{Choices: call.Choices("a", "b")})
	asks(t, required(`{"type":"string","oneOf":`+titles+`}`), "s", "s", titled)
	asks(t, required(`{"type":"array","items":{"anyOf":`+titles+`}}`), []string{"m"}, []string{"m"}, titled)
	asks(t, required(`{"type":"array","maxItems":1,"items":{"type":"string","enum":["a"]}}`), []string{"a"}, []string{"a"},
		call.Field{Choices: call.Choices("a"), Max: new(1.0)})
	asks(t, `"properties":{"n":{"type":"integer","default":3}}`, nil, 3, call.Field{Name: "n", Default: 3})
	asks(t, `"properties":{"value":{"type":"string"}}`, nil, "", call.Field{Optional: true})
	asks(t, `"required":["user"],"properties":{"user":{"type":"string","enum":["ann"]},"plan":{"type":"string","default":"free"}}`,
		map[string]string{"user": "ann"}, host{"ann", "free"}, call.Field{Name: "user", Choices: call.Choices("ann")})
	const byHand = `"properties":{"n":{"type":"integer","multipleOf":2}}`
	asks(t, byHand, 2, map[string]int{"n": 2}, call.FormSchema(`{"type":"object",`+byHand+`}`))
}

func TestWhatNoFormCanShowNamesTheField(t *testing.T) {
	res := inside(t, options{}, func(c *call.Context) {
		_, nested := call.Ask[struct{ Address host }](c, "?")
		_, list := call.Ask[search](c, "?")
		_, unknown := call.Ask[host](c, "?", call.Field{Name: "age"})
		_, empty := call.Ask[string](c, "?", call.Field{Choices: call.Choices()})
		_, raw := call.Ask[host](c, "?", call.FormSchema(`{"type":"object","properties":{"deep":{"type":"object"}}}`))
		for field, err := range map[string]error{"Address": nested, "tags": list, "age": unknown, "value": empty, "deep": raw} {
			is(t, err, call.ErrInvalid)
			says(t, err, `field "`+field+`"`)
		}
	})
	equal(t, len(res.Questions), 0)
}

func TestOnlyAYesConfirms(t *testing.T) {
	o := answers(calltest.Accept(true), calltest.Accept(nil), calltest.Accept(false), calltest.Decline(), calltest.Dismiss())
	inBothEras(t, o, func(t *testing.T, o options) {
		res := inside(t, o, func(c *call.Context) {
			for _, want := range []error{nil, nil, call.ErrDeclined, call.ErrDeclined, call.ErrDismissed} {
				is(t, call.Confirm(c, "Sure?"), want)
			}
		})
		equal(t, res.Attempts, 1)
		sameJSON(t, res.Questions[0].Schema, `{"type":"object","properties":{"confirm":{"type":"boolean","title":"Confirm"}},"required":["confirm"]}`)
	})
}

func TestAnInvalidAnswerIsAskedAgainAFewTimes(t *testing.T) {
	bad := calltest.Accept(11)
	inBothEras(t, answers(bad, calltest.Accept(2), bad, bad, bad, bad), func(t *testing.T, o options) {
		res := inside(t, o, func(c *call.Context) {
			n, err := call.Ask[int](c, "How many?", call.Field{Max: new(10.0)})
			equal(t, []any{n, err}, []any{2, nil})
			_, err = call.Ask[int](c, "And now?", call.Field{Max: new(10.0)})
			is(t, err, call.ErrInvalid)
		})
		says(t, res.Questions[1].Message, `"value" must be at most 10`)
	})
}

func TestAMissingCapabilityIsATypedErrorAndThenTheProtocols(t *testing.T) {
	res := run(t, options{Lacks: mcp.CanAskURL}, func(c *call.Context) (none, error) {
		err := call.AskURL(c, "Pay.", "https://pay.example")
		is(t, err, call.ErrUnsupported)
		return none{}, err
	})
	failsWith(t, res, mcp.CodeMissingCapability, "elicitation.url")
	sameJSON(t, res.Err.Data, `{"requiredCapabilities":{"elicitation":{"url":{}}}}`)
}

func TestAQuestionExpires(t *testing.T) {
	inBothEras(t, answers(calltest.Ignore()), func(t *testing.T, o options) {
		inside(t, o, func(c *call.Context) {
			is(t, call.Confirm(c, "Sure?", call.AskOptions{Timeout: 50 * time.Millisecond}), call.ErrTimeout)
		})
	})
}

func TestSeveralKindsOfQuestionShareARound(t *testing.T) {
	o := answers(calltest.Decline(), calltest.Accept("Ann"), calltest.Accept(nil))
	o.Replies, o.Roots = []mcp.Reply{calltest.Say("Hi")}, []mcp.Root{{URI: "file:///src"}}
	inBothEras(t, o, func(t *testing.T, o options) {
		inside(t, o, func(c *call.Context) {
			age, name := call.FormQuestion[int]("Age?"), call.FormQuestion[string]("Name?")
			page, reply, roots := call.URLQuestion("Pay.", "https://pay.example"), call.SampleQuestion(call.Sampling{Prompt: "Greet."}), call.RootsQuestion()
			_, err := name.Answer()
			says(t, err, "has not been asked")
			is(t, call.AskAll(c, age, name, page, reply, roots), call.ErrDeclined)
			who, _ := name.Answer()
			said, _ := reply.Answer()
			where, _ := roots.Answer()
			_, err = page.Answer()
			equal(t, []any{who, said.Text(), where, err}, []any{"Ann", "Hi", o.Roots, nil})
		})
	})
}

func TestAnAnswerMayComeWithTheCallUnderAFixedKey(t *testing.T) {
	reg := call.NewRegistry("test", "1")
	add(reg, "greet", func(c *call.Context) (string, error) {
		return call.Ask[string](c, "Name?", call.AskOptions{Key: "who"})
	})
	res := calltest.Start(t, reg).Request("tools/call", map[string]any{"name": "greet", "inputResponses": map[string]any{
		"who": map[string]any{"action": "accept", "content": map[string]string{"value": "Ann"}},
	}})
	equal(t, res.Text(), "Ann")
}

func TestAHandlerWaitsForTheBrowserUnderAStateThatSurvivesReplay(t *testing.T) {
	o := answers(calltest.ComeBack(url.Values{"code": {"a b"}}))
	o.Replay = true
	inBothEras(t, o, func(t *testing.T, o options) {
		res := run(t, o, func(c *call.Context) (string, error) {
			callback, err := call.NewCallback(c)
			if err != nil {
				return "", err
			}
			equal(t, strings.HasSuffix(callback.URL, "/callback"), true)
			back, err := callback.Ask(c, "Sign in.", "https://id.example/?state="+callback.State)
			if err != nil {
				return "", err
			}
			return back.Query().Get("code"), nil
		})
		equal(t, res.Text(), "a b")
	})
}
