package audit

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	rateWindow = time.Minute
	// maxEach is how many refusals of one user, or one stranger's address, a window records singly.
	maxEach = 30
	// maxSources is how many users, and how many strangers, a window tells apart.
	maxSources = 50
)

// rate decides which refusals get an entry of their own, and counts the rest.
type rate struct {
	users, strangers sources
	// stop ends the window's timer. It is nil between windows.
	stop func() bool
}

// sources are those who were refused in this window. The key "" stands for all who came too late.
type sources map[string]*source

type source struct {
	recorded int
	// counted is the latest of the refusals that were only counted, with their number.
	counted Entry
}

// admit reports whether a refusal is to be recorded. If not, it has counted it.
func (r *rate) admit(e Entry) bool {
	if r.users == nil {
		r.users, r.strangers = sources{}, sources{}
	}
	among, key := r.users, e.User
	if e.User == "" {
		among, key = r.strangers, e.Address
	}
	if among[key] == nil && len(among) >= maxSources {
		key = ""
	}
	if among[key] == nil {
		among[key] = &source{}
	}
	s := among[key]
	if s.recorded < maxEach {
		s.recorded++
		return true
	}
	if key == "" {
		e.User, e.Address, e.Subject = "", "", "" // The count is not that of one source.
	}
	e.Count = s.counted.Count + 1
	s.counted = e
	return false
}

// reset ends the window, and returns one entry for each source whose refusals were counted.
func (r *rate) reset() (counted []Entry) {
	if r.stop != nil {
		r.stop()
	}
	for _, among := range []sources{r.users, r.strangers} {
		for s := range maps.Values(among) {
			if s.counted.Count > 0 {
				counted = append(counted, s.counted)
			}
		}
	}
	*r = rate{}
	slices.SortFunc(counted, func(a, b Entry) int { return cmp.Compare(a.Time, b.Time) })
	return counted
}
