package events_test

import (
	"fmt"

	"github.com/callstead/callstead/events"
)

func ExampleReadRecord() {
	record := events.AppendRecord(nil, []events.Event{
		{Seq: 1, Body: &events.Started{Target: events.Target{Kind: events.Tool, Name: "order"}}},
		{Seq: 2, Body: &events.Finished{Outcome: events.OutcomeCompleted}},
	})

	evs, err := events.ReadRecord(record)
	if err != nil {
		fmt.Println(err)
	}
	for _, e := range evs {
		switch body := e.Body.(type) {
		case *events.Started:
			fmt.Println(e.Kind(), body.Target.Name)
		case *events.Finished:
			fmt.Println(e.Kind(), body.Outcome)
		}
	}
	// Output:
	// started order
	// finished completed
}
