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
	// Problems name the damaged files. Without any, nothing was changed.
	Problems []string `json:"problems"`
	// Lost means that writes may be lost. Revoked are the tokens that were left then.
	Lost    bool    `json:"lost"`
	Revoked []Token `json:"revoked"`
	// Kept is the folder that has the damaged store now.
	Kept string `json:"kept,omitempty"`
}

// Repair replaces a damaged store by what can be read of it. If any write is lost it
// revokes every token, since that write may have been a revocation.
func Repair(ctx context.Context, dir string) (Repaired, error) {
	r := Repaired{Problems: []string{}, Revoked: []Token{}}
	folder, err := claim(dir)
	if err != nil {
		return r, err
	}
	r.Kept, err = pebbledb.Repair(ctx, filepath.Join(dir, pebbleFolder), func(work string, faults []pebbledb.Fault) (string, error) {
		if len(faults) == 0 {
			return "", nil
		}
		for _, fault := range faults {
			r.Problems = append(r.Problems, fault.Problem)
			r.Lost = r.Lost || fault.Writes || fault.Keys != nil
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
	})
	return r, errors.Join(err, folder.unlock())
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

// recount makes each user's count of sessions agree with those that are left.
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
