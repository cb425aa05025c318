package dispatch

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/catalog"
	"github.com/callstead/callstead/internal/protocol/wire"
)

const describeAgain = time.Second

// Heard takes another process's heartbeat.
func (p *Pool) Heard(beat wire.Heartbeat) {
	if beat.Draining {
		defer p.warnOwners(beat.ID)
	}
	p.mu.Lock()
	defer p.unlockAndServe()
	if p.peers[beat.ID] == nil {
		p.peers[beat.ID] = &peer{firstHeardAt: time.Now()}
	}
	peer := p.peers[beat.ID]
	peer.beat, peer.heardAt, peer.others = beat, time.Now(), max(beat.Busy-peer.mine, 0)
	peer.full = peer.full && beat.Busy >= beat.Slots
	if beat.Draining == peer.goneAt.IsZero() {
		peer.goneAt = (time.Time{})
		if beat.Draining {
			peer.goneAt = time.Now()
		}
		p.changes.Add(1)
	}
	if peer.revision != beat.Revision && time.Since(peer.askedAt) > describeAgain {
		peer.askedAt = time.Now()
		_, _ = p.pipe.Send(beat.ID, &wire.Frame{Body: &wire.Describe{}}) // the next heartbeat asks again
	}
}

// uptimeAt returns the least that the peer's uptime can be at a time of this node's, in milliseconds, or 0 if that is unknown.
func (p *peer) uptimeAt(t events.Time) int64 {
	if p == nil || p.beat.UptimeMS == 0 || t == 0 {
		return 0
	}
	return max(p.beat.UptimeMS+t.Time().Sub(p.heardAt).Milliseconds(), 0)
}

// warnOwners lets the calls that only wait on a draining host be suspended, so that it need not wait with them.
func (p *Pool) warnOwners(host string) {
	attempts := map[Owner]int{}
	p.mu.Lock()
	for _, t := range p.tickets {
		if t.host == host && t.started.Replayable {
			attempts[t.owner] = t.attempt
		}
	}
	p.mu.Unlock()
	for owner, attempt := range attempts {
		owner.HostDraining(attempt)
	}
}

// Gone takes the news that a process has left or is presumed dead.
func (p *Pool) Gone(id string) {
	p.pipe.Drop(id)
	p.mu.Lock()
	if peer := p.peers[id]; peer != nil {
		peer.goneAt = time.Now()
		p.changes.Add(1)
	}
	p.mu.Unlock()
	p.checkAttempts()
}

func (p *Pool) described(from string, offer *wire.Catalog) {
	p.mu.Lock()
	if peer := p.peers[from]; peer != nil {
		peer.entries, peer.revision, peer.askedAt = offer.Entries, offer.Revision, time.Time{}
		peer.servers = offer.Servers
		p.changes.Add(1)
	}
	p.mu.Unlock()
	p.Catalog()
}

func (p *Pool) forgetGone() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, peer := range p.peers {
		if !peer.goneAt.IsZero() && time.Since(peer.goneAt) > p.cfg.Linger && !p.cfg.Members.Alive(id) {
			delete(p.peers, id)
			p.changes.Add(1)
		}
	}
}

// Informed reports whether every process that has been heard has also said what it offers.
func (p *Pool) Informed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, peer := range p.peers {
		if peer.revision == "" && peer.goneAt.IsZero() && time.Since(peer.firstHeardAt) < 2*describeAgain {
			return false
		}
	}
	return true
}

// LocalChanged says that this node's registry has changed.
func (p *Pool) LocalChanged() { p.changes.Add(1) }

// Catalog returns what the cluster offers. Changes are merged when it is next
// asked for, so that a thousand of them in a row cost one merge.
func (p *Pool) Catalog() *catalog.Catalog {
	if p.merged.Load() == p.changes.Load() {
		return p.catalog.Load()
	}
	p.merging.Lock()
	old := p.catalog.Load()
	merged := old
	if changes := p.changes.Load(); changes != p.merged.Load() {
		merged = catalog.Merge(p.offers())
		p.catalog.Store(merged)
		p.merged.Store(changes)
	}
	p.merging.Unlock()
	for _, conflict := range merged.Conflicts {
		if !slices.Contains(old.Conflicts, conflict) {
			p.log.Error("left an offer out of the catalogue", "name", conflict.Target.Name, "version", conflict.Target.Version,
				"host", conflict.Host, "cause", conflict.Reason)
		}
	}
	for _, kind := range merged.Changed(old) {
		p.cfg.ListChanged(kind)
	}
	return merged
}

// offers are in the order of their processes' ages, on which all nodes agree.
func (p *Pool) offers() []catalog.Offer {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := maps.Clone(p.peers)
	all[p.self] = &peer{beat: p.cfg.Local.Heartbeat(), entries: p.cfg.Local.cfg.Registry.Entries(), servers: p.cfg.Local.cfg.Registry.Servers()}
	var offers []catalog.Offer
	for _, id := range slices.SortedFunc(maps.Keys(all), func(a, b string) int {
		return cmp.Or(cmp.Compare(all[a].beat.SinceMS, all[b].beat.SinceMS), cmp.Compare(a, b))
	}) {
		offers = append(offers, catalog.Offer{
			Host: id, Entries: p.cfg.Local.cfg.Registry.MarkDetached(all[id].entries), Servers: all[id].servers, Gone: !all[id].goneAt.IsZero(),
		})
	}
	return offers
}
