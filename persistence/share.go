package persistence

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// A yield that takes longer than maxYield is a sign of overload. There is then no
	// other for restFactor times as long, so that an interrupt is not kept waiting.
	maxYield   = 20 * time.Millisecond
	restFactor = 10
)

// syncSharer has appends share their syncs when the cores are busy.
//
// Each append wakes the goroutine that syncs the log, and Go runs that one next. On a fast
// disk it would sync for one or two appends, with many more about to be made. So after each
// sync it yields to the goroutines that are ready to run. If there are none, that takes no time.
type syncSharer struct {
	// restUntil is in Unix nanoseconds.
	restUntil atomic.Int64
}

// afterSync is Pebble's WALMinSyncInterval, which is called once the writers of a sync have
// been released. It asks for no interval, since a timer would hold a lone writer up.
func (s *syncSharer) afterSync() time.Duration {
	start := time.Now()
	if start.UnixNano() < s.restUntil.Load() {
		return 0
	}
	runtime.Gosched()
	if took := time.Since(start); took > maxYield {
		s.restUntil.Store(start.Add(restFactor * took).UnixNano())
	}
	return 0
}
