package backup

import "github.com/troupe/troupe/actors/session"

// Repaired is the outcome of a repair.
type Repaired struct {
	// Kept is the folder to which the damaged journal was moved. It is "" if there was no
	// damage, and nothing was changed.
	Kept string `json:"kept,omitempty"`
	// Problems name the damaged files.
	Problems []string `json:"problems,omitempty"`
	// LostWrites means that recent writes may be lost beyond those that Losses names.
	LostWrites bool   `json:"lostWrites"`
	Losses     []Loss `json:"losses,omitempty"`
	// Sessions counts those that are left, and LastEvent is the time of their newest event.
	Sessions  int            `json:"sessions"`
	LastEvent session.Millis `json:"lastEvent,omitempty"`
	// Unknown are the sessions that had work under way, and now wait for a person.
	Unknown []string `json:"unknown,omitempty"`
	// Mended are the sessions whose indexes or state caches were wrong.
	Mended []string `json:"mended,omitempty"`
}

// Loss is what a session or another stream lacks after a repair.
type Loss struct {
	Stream  string `json:"stream"`
	Problem string `json:"problem"`
}
