package mcp

import (
	"fmt"
	"slices"
	"strings"
)

// A Level is the severity of a log line. The zero Level is no level: as a
// threshold it lets nothing through.
type Level uint8

// The eight levels of RFC 5424, from the least severe.
const (
	LevelDebug Level = iota + 1
	LevelInfo
	LevelNotice
	LevelWarning
	LevelError
	LevelCritical
	LevelAlert
	LevelEmergency
)

var levelNames = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// Admits reports whether a listener at level l wants a line of the given level.
func (l Level) Admits(line Level) bool { return l != 0 && line >= l }

// String returns the level's name in the protocol, or "off".
func (l Level) String() string {
	if l < LevelDebug || l > LevelEmergency {
		return "off"
	}
	return levelNames[l-1]
}

// MarshalJSON returns the level's name as a JSON string.
func (l Level) MarshalJSON() ([]byte, error) { return []byte(`"` + l.String() + `"`), nil }

// UnmarshalJSON reads a JSON string as [ParseLevel] does.
func (l *Level) UnmarshalJSON(data []byte) (err error) {
	if string(data) != "null" {
		*l, err = ParseLevel(strings.Trim(string(data), `"`))
	}
	return err
}

// ParseLevel returns the level of the given name, in any letter case.
func ParseLevel(name string) (Level, error) {
	i := slices.Index(levelNames, strings.ToLower(name))
	if i < 0 {
		return 0, fmt.Errorf("unknown log level %.40q: use one of %s", name, strings.Join(levelNames, ", "))
	}
	return Level(i + 1), nil
}
