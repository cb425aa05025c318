package wire

import "strings"

// The id of a process is its role, a dot and a random token. It is never used twice.
const (
	RoleNode   = "node"
	RoleWorker = "worker"
)

// Role returns the role in a process's id, or "" if it is not a well-formed id.
// Only such an id may become part of a subject.
func Role(id string) string {
	role, token, _ := strings.Cut(id, ".")
	if (role != RoleNode && role != RoleWorker) || !ValidToken(token) {
		return ""
	}
	return role
}

// ValidToken reports whether s is 1 to 64 letters, digits, hyphens and underscores.
func ValidToken(s string) bool {
	return len(s) > 0 && len(s) <= 64 && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
}

// A Namespace is the first token of every subject of one Callstead cluster.
type Namespace string

// Presence is where the processes of a role publish their [Heartbeat].
func (ns Namespace) Presence(role string) string { return string(ns) + ".presence." + role }

// Hello is where a node asks every process for a heartbeat now.
func (ns Namespace) Hello() string { return string(ns) + ".hello" }

// Updated is where any process publishes the URI of a resource that changed.
func (ns Namespace) Updated() string { return string(ns) + ".updated" }

// Frames is the prefix, before a process's id, of the subject on which it takes frames.
func (ns Namespace) Frames() string { return string(ns) + "." }

// Actors is the same for messages between actors. Workers have no business there.
func (ns Namespace) Actors() string { return string(ns) + ".actors." }

// A Heartbeat says that a process is alive.
type Heartbeat struct {
	Protocol int `msgpack:"v"`
	// Format is the newest format of records that the process reads, and whose
	// requests it knows. A process that names none has format 1.
	Format  int    `msgpack:"format,omitempty"`
	ID      string `msgpack:"id"`
	Name    string `msgpack:"name,omitempty"`
	Version string `msgpack:"version,omitempty"`
	// SinceMS is when the process started, in milliseconds since 1970.
	SinceMS int64 `msgpack:"since_ms"`
	// UptimeMS is for how long it has run, on a clock that is never set. A [Start] states its permit on that clock.
	UptimeMS int64 `msgpack:"uptime_ms,omitempty"`
	// Revision is that of its [Catalog].
	Revision string `msgpack:"revision"`
	// Slots is how many handlers may work at once, and Busy how many do.
	Slots int `msgpack:"slots"`
	Busy  int `msgpack:"busy,omitempty"`
	// Draining says that it takes no new calls, and Leaving that this is its last heartbeat.
	Draining bool `msgpack:"draining,omitempty"`
	Leaving  bool `msgpack:"leaving,omitempty"`
}

// Reads reports whether the process knows a format.
func (h *Heartbeat) Reads(format int) bool { return max(h.Format, 1) >= format }
