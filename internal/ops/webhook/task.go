package webhook

import (
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// AnnounceTask makes the notice of a task's end, which must be in the journal already. It does
// so once for each key: the notice gets an outbox of its own, and one that has been used, or
// even emptied, takes no other.
func AnnounceTask(j port.Journal, key string, t session.Task) error {
	n := newNotice(taskFinished, t.Ended, t)
	err := change(j, key, func(o *outbox) error {
		if o.head.Next > 0 || o.head.Erased {
			return nil
		}
		return o.add([]notice{n})
	})
	if err != nil {
		return fmt.Errorf("cannot keep a webhook: %s", err.Error())
	}
	return nil
}

// AnnounceTask is the package's [AnnounceTask], if notices are wanted.
func (s *Standby) AnnounceTask(j port.Journal, key string, t session.Task) error {
	s.refresh(j)
	if !s.wanted() {
		return nil
	}
	return AnnounceTask(j, key, t)
}
