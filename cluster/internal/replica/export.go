package replica

import (
	"errors"
	"fmt"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/persistence"
)

// exportTries is how often a stream is fetched while its owner writes ahead.
const exportTries = 32

func (j *Journal) Streams(visit func(stream string, erased bool) bool) error {
	if !j.Live() {
		return member.ErrJoining
	}
	if err := j.CatchUp(); err != nil {
		return err
	}
	return j.local.Streams(func(stream string, erased bool) bool {
		if isCursor(stream) {
			return true
		}
		return visit(stream, erased)
	})
}

// Export waits for a full copy, since the indexes are always those of the latest entry.
// Once a stream is fully copied, it stays so.
func (j *Journal) Export(stream string, visit func(*persistence.Update) error) error {
	for range exportTries {
		s, err := j.state(stream)
		if err != nil {
			return err
		}
		if s.fullyCopied() {
			return j.local.Export(stream, visit)
		}
		err = j.fetch(stream)
		if errors.Is(err, persistence.ErrErased) {
			err = j.CatchUp() // The next try finds the tombstone.
		}
		if err != nil {
			return err
		}
	}
	return replog.Unavailable(fmt.Errorf("%s grows faster than this node can copy it", stream))
}
