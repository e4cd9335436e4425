package replica

import (
	"context"
	"time"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/persistence"
)

// fetchTimeout bounds the copying of one stream from the log.
const fetchTimeout = time.Minute

func (j *Journal) Head(stream string) (persistence.Head, error) {
	s, err := j.state(stream)
	return s.Head, err
}

// fetch copies whatever content of a stream this node knows of and does not have.
func (j *Journal) fetch(stream string) error {
	s, err := j.state(stream)
	if err != nil || s.fullyCopied() {
		return err
	}
	ctx, cancel := context.WithTimeout(j.life, fetchTimeout)
	defer cancel()
	return j.partitionOf(stream).fetch(ctx, stream, s.Last.Seq)
}

func (j *Journal) Replay(stream string, from uint64, visit persistence.Visit) error {
	if err := j.fetch(stream); err != nil {
		return err
	}
	return j.local.Replay(stream, from, visit)
}

func (j *Journal) Rewind(stream string, before uint64, visit persistence.Visit) error {
	if err := j.fetch(stream); err != nil {
		return err
	}
	return j.local.Rewind(stream, before, visit)
}

func (j *Journal) Lookup(stream, name string) (uint64, bool, error) {
	if err := j.fetch(stream); err != nil {
		return 0, false, err
	}
	return j.local.Lookup(stream, name)
}

func (j *Journal) Blob(stream, digest string) ([]byte, error) {
	if err := j.fetch(stream); err != nil {
		return nil, err
	}
	return j.local.Blob(stream, digest)
}

func (j *Journal) ReadBlob(stream, digest string, offset int64, p []byte) (int, error) {
	if err := j.fetch(stream); err != nil {
		return 0, err
	}
	return j.local.ReadBlob(stream, digest, offset, p)
}

func (j *Journal) Snapshot(stream string) ([]byte, error) { return j.local.Snapshot(stream) }

func (j *Journal) CatchUp() error { return j.self.WithQuorum(j.CatchUpAll) }

func (j *Journal) List(q persistence.ListQuery, visit func(persistence.Position, []byte) bool) error {
	if q.Local {
		if !j.Live() {
			return member.ErrJoining
		}
		return j.local.List(q, visit)
	}
	if err := j.CatchUp(); err != nil {
		return err
	}
	return j.local.List(q, visit)
}

func (j *Journal) Scopes(session string) []string {
	s, _ := j.state(session) // Whoever needs more than a hint claims the session, and meets the error there.
	return s.Scopes
}

func (j *Journal) Recoverable(visit func(stream string, note []byte)) error {
	if err := j.CatchUp(); err != nil {
		return err
	}
	return j.local.Recoverable(visit)
}

// Due visits the sessions that this node owns, and those without an owner that favour it.
func (j *Journal) Due(visit func(stream string, note []byte)) error {
	return j.local.Recoverable(func(stream string, note []byte) {
		if j.Place(stream).Address == j.self.Address() {
			visit(stream, note)
		}
	})
}
