package inflight

import (
	"runtime/debug"
	"sync"
)

// A request leaves several copies of itself as garbage, and Go lets the heap double
// before it collects any. So while a claim of hugeBytes is held, it collects sooner.
const (
	hugeBytes    = 8 << 20
	eagerPercent = 25
)

// collector is the process's, so all budgets share it.
var collector gcSetting

type gcSetting struct {
	mu           sync.Mutex
	hugeClaims   int
	usualPercent int
}

func (g *gcSetting) claimed(size int64) {
	if size < hugeBytes {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hugeClaims++
	if g.hugeClaims > 1 {
		return
	}
	g.usualPercent = debug.SetGCPercent(eagerPercent)
	if g.usualPercent < eagerPercent {
		debug.SetGCPercent(g.usualPercent) // The operator has chosen less, or turned it off.
	}
}

func (g *gcSetting) released(size int64) {
	if size < hugeBytes {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hugeClaims--
	if g.hugeClaims == 0 {
		debug.SetGCPercent(g.usualPercent)
	}
}
