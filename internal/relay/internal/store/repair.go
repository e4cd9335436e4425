package store

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/pebbledb"
)

// Repaired is the outcome of a repair.
type Repaired struct {
	// Problems describes the damaged files. If it is empty, nothing was changed.
	Problems []string `json:"problems"`
	// Lost says that writes may have been lost. In that case every token was revoked, and Revoked
	// lists them.
	Lost    bool    `json:"lost"`
	Revoked []Token `json:"revoked"`
	// Kept is the folder that the damaged store was moved to.
	Kept string `json:"kept,omitempty"`
}

// Repair replaces a damaged store by what can be read of it. If any write is lost it
// revokes every token, since that write may have been a revocation.
func Repair(ctx context.Context, dir string) (Repaired, error) {
	r := Repaired{Problems: []string{}, Revoked: []Token{}}
	locked, err := lockFolder(dir)
	if err != nil {
		return r, err
	}
	kept, err := pebbledb.Repair(ctx, filepath.Join(dir, pebbleFolder), r.mend)
	r.Kept = kept
	return r, errors.Join(err, locked.unlock())
}

// mend records the faults in r, and makes the salvaged store in the folder work safe to use.
// It returns the Pebble folder that replaces the damaged one, or "" if there is no damage.
func (r *Repaired) mend(work string, faults []pebbledb.Fault) (string, error) {
	if len(faults) == 0 {
		return "", nil
	}
	for _, fault := range faults {
		r.Problems = append(r.Problems, fault.Problem)
		if fault.Writes || fault.Keys != nil {
			r.Lost = true
		}
	}
	db, err := openPebble(work, zap.NewNop())
	if err != nil {
		return "", err
	}
	salvaged := &Store{db: db}
	if r.Lost {
		r.Revoked, err = salvaged.revokeAll()
	}
	return filepath.Join(work, pebbleFolder), errors.Join(err, salvaged.recount(), db.Close())
}

func (s *Store) revokeAll() ([]Token, error) {
	_, tokens, err := s.List()
	if err != nil {
		return nil, err
	}
	for _, t := range tokens {
		if _, err := s.Revoke(t.ID); err != nil {
			return nil, err
		}
	}
	return append([]Token{}, tokens...), nil
}

// recount sets each user's count of sessions to the number that survived.
func (s *Store) recount() error {
	counts, err := scan[int](s, "count/")
	if err != nil {
		return err
	}
	for key := range counts {
		counts[key] = 0
	}
	sessions, err := scan[struct{}](s, "session/")
	if err != nil {
		return err
	}
	for key := range sessions {
		user, _, _ := strings.Cut(strings.TrimPrefix(key, "session/"), "/")
		counts["count/"+user]++
	}
	changes := map[string]any{}
	for key, count := range counts {
		changes[key] = count
	}
	return s.write(changes)
}
