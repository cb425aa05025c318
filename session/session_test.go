package session_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/mcp"
	"github.com/callstead/callstead/session"
)

func ExampleFold() {
	state := session.Fold([]events.Event{
		{Body: &events.SessionOpened{Session: "s"}},
		{Body: &events.Subscribed{URI: "shop://orders"}},
	})
	fmt.Println(state.Level, state.Subscriptions)
	// Output: info [shop://orders]
}

func TestASessionIsRewrittenAsTheFewestEvents(t *testing.T) {
	var evs []events.Event
	for _, body := range []events.Body{
		&events.SessionOpened{Session: "s", Caller: events.Caller{Subject: "ann"}},
		&events.LevelSet{Level: mcp.LevelDebug}, &events.LevelSet{Level: mcp.LevelError},
		&events.Subscribed{URI: "a"}, &events.Subscribed{URI: "b"}, &events.Subscribed{URI: "b"}, &events.Unsubscribed{URI: "a"},
		&events.ValueSet{Key: "gone", Value: []byte(`1`)}, &events.ValueSet{Key: "gone"},
		&events.ValueSet{Key: "cart", Value: []byte(`1`)}, &events.ValueSet{Key: "cart", Value: []byte(`2`)},
		nil, // of a later version
		&events.SessionClosed{},
	} {
		evs = append(evs, events.Event{Body: body})
	}
	want := &session.State{
		ID: "s", Caller: events.Caller{Subject: "ann"}, Level: mcp.LevelError, Closed: true,
		Subscriptions: []string{"b"}, Values: map[string]json.RawMessage{"cart": []byte(`2`)},
	}
	if got := session.Fold(evs); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if fewest := want.Events(1); len(fewest) != 5 || !reflect.DeepEqual(session.Fold(fewest), want) {
		t.Errorf("%d events fold to %+v", len(fewest), session.Fold(fewest))
	}
}
