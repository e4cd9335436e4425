package cluster

import (
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/persistence"
)

// exportTries is how often a stream is fetched while its owner writes ahead.
const exportTries = 32

func (n *node) Streams(visit func(stream string, erased bool) bool) error {
	if !n.caughtUp.Load() {
		return errJoining
	}
	if err := n.patiently(n.catchUpAll); err != nil {
		return err
	}
	return n.copy.Streams(func(stream string, erased bool) bool {
		return strings.HasPrefix(stream, cursorPrefix) || visit(stream, erased)
	})
}

// Export waits for a whole copy, since the indexes are always those of the latest
// entry. Once a copy is whole, it stays so.
func (n *node) Export(stream string, visit func(*persistence.Update) error) error {
	for range exportTries {
		m, err := n.mark(stream)
		if err != nil {
			return err
		}
		if m.Copied == m.Last {
			return n.copy.Export(stream, visit)
		}
		if err = n.hold(stream); errors.Is(err, persistence.ErrErased) {
			err = n.patiently(n.catchUpAll)
		}
		if err != nil {
			return err
		}
	}
	return unavailable(fmt.Errorf("%s grows faster than this node can copy it", stream))
}
