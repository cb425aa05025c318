package main

import (
	"errors"
	"fmt"
)

// tolerance is how much a figure may rise and still be level. One that grows
// steadily from nothing rises by two thirds.
const tolerance = 0.10

// A trend compares a figure's means over the middle and the last third of a
// run. The first third is for filling up.
type trend struct {
	Figure string  `json:"figure"`
	Middle float64 `json:"middle_third"`
	Last   float64 `json:"last_third"`
	Level  bool    `json:"level"`
}

var figures = []struct {
	name string
	of   func(sample) float64
}{
	{"RSS MiB", func(s sample) float64 { return s.RSS }},
	{"heap goal MiB", func(s sample) float64 { return s.Heap }},
	{"goroutines", func(s sample) float64 { return s.Goroutines }},
	{"actors", func(s sample) float64 { return s.Actors }},
	{"store MiB", func(s sample) float64 { return s.Store }},
}

func trends(samples []sample) []trend {
	third := len(samples) / 3
	var all []trend
	for _, f := range figures {
		mean := func(from int) (sum float64) {
			for _, s := range samples[from : from+third] {
				sum += f.of(s)
			}
			return sum / float64(third)
		}
		middle, last := mean(len(samples)-2*third), mean(len(samples)-third)
		all = append(all, trend{f.name, middle, last, last <= middle*(1+tolerance)})
	}
	return all
}

// report prints the trends, and fails for each that is not level.
func report(trends []trend) error {
	var errs []error
	fmt.Printf("\n%-14s %13s %11s\n", "mean of the", "middle third", "last third")
	for _, t := range trends {
		fmt.Printf("%-14s %13.1f %11.1f\n", t.Figure, t.Middle, t.Last)
		if !t.Level {
			errs = append(errs, fmt.Errorf("%s has not levelled off: it rose from %.1f to %.1f", t.Figure, t.Middle, t.Last))
		}
	}
	return errors.Join(errs...)
}
