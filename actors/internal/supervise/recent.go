package supervise

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// Beyond these bounds the next step reads the journal instead.
const (
	maxRecentEvents = 256
	maxRecentInput  = 64 << 10
)

// recent is the end of a session's journal, from its latest model step on. It
// saves the next step from reading and decoding what was just written.
type recent []session.Event

func (r recent) add(events []session.Event) recent {
	bulky := func(e session.Event) bool {
		if _, copied := e.Data.(session.Copied); copied {
			return true // A fork or an import would keep its whole transcript here.
		}
		admitted, ok := e.Data.(session.Admitted)
		return ok && (len(admitted.Input.Files) > 0 || len(admitted.Input.Text)+len(admitted.Input.Metadata) > maxRecentInput)
	}
	if len(r)+len(events) > maxRecentEvents || slices.ContainsFunc(events, bulky) {
		return nil
	}
	return append(r, events...)
}

// from returns a new tail that begins at seq.
func (r recent) from(seq uint64) recent {
	if i := slices.IndexFunc(r, func(e session.Event) bool { return e.Seq == seq }); i >= 0 {
		return append(make(recent, 0, 16), r[i:]...)
	}
	return nil
}
