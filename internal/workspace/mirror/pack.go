package mirror

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

// maxIncrementTips bounds the tips of one increment, and so the size of its description.
const maxIncrementTips = 1024

// An Increment is a part of a mirror that one pack holds. It is safe to store.
type Increment struct {
	// Commit and Others are the tips, commits or tags, whose history the pack completes.
	Commit string   `json:"commit"`
	Others []string `json:"others,omitempty"`
	// Shallow has the commits at which that history ends, if the origin is itself a shallow clone.
	Shallow []string `json:"shallow,omitempty"`
}

func (i Increment) tips() []string { return append([]string{i.Commit}, i.Others...) }

// NextIncrement returns more of what the mirror has and the stored increments lack, with commit
// first. Its Commit is empty if they lack nothing.
//
// All of a mirror must be stored, and not only a clone's own base. Git neither fetches nor
// writes an object that it can borrow, and git gc drops a clone's own copy of one.
func (s *Store) NextIncrement(ctx context.Context, repo Repository, commit string, stored []Increment) (Increment, error) {
	m, release := s.use(repo.Key())
	defer release()
	seen := map[string]bool{"": true}
	for _, old := range stored {
		for _, tip := range old.tips() {
			seen[tip] = true
		}
	}
	var lacking []string
	for _, tip := range append([]string{commit}, m.kept()...) {
		if !seen[tip] && len(lacking) < maxIncrementTips {
			seen[tip] = true
			lacking = append(lacking, tip)
		}
	}
	if len(lacking) == 0 {
		return Increment{}, nil
	}
	shallow, err := m.historyEnds(ctx, lacking...)
	return Increment{Commit: lacking[0], Others: lacking[1:], Shallow: shallow}, err
}

// TipsDigest returns a text that changes whenever the mirror gains or loses a tip. It runs no git.
func (s *Store) TipsDigest(repo Repository) string {
	m, release := s.use(repo.Key())
	defer release()
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(m.kept(), " "))))
}

// HasIncrement reports whether the mirror holds all of an increment.
func (s *Store) HasIncrement(ctx context.Context, repo Repository, i Increment) bool {
	m, release := s.use(repo.Key())
	defer release()
	return m.has(ctx, i.Commit) && !slices.ContainsFunc(i.Others, func(tip string) bool { return !m.isKept(tip) })
}

// WritePack writes an increment as a git pack, without what the stored ones hold. Those that this
// mirror lacks are ignored. An error of w's is returned as it is.
func (s *Store) WritePack(ctx context.Context, repo Repository, next Increment, stored []Increment, w io.Writer) error {
	m, release := s.use(repo.Key())
	defer release()
	if !m.isKept(next.Commit) {
		return fmt.Errorf("%w: the mirror of %.200s lacks the commit %.64s", session.ErrUnavailable, repo.URL, next.Commit)
	}
	revisions := next.tips()
	for _, old := range stored {
		for _, tip := range old.tips() {
			if isID(tip) && m.isKept(tip) {
				revisions = append(revisions, "^"+tip)
			}
		}
	}
	out := &watchedWriter{Writer: w}
	_, err := command{gitDir: m.gitDir, stdin: lines(revisions), stdout: out}.run(ctx,
		"pack-objects", "--quiet", "--revs", "--thin", "--delta-base-offset", "--stdout")
	if out.err != nil {
		return out.err
	}
	if refused(err) {
		// The next try then fetches what is damaged.
		_ = m.mendAsWriter(ctx, next.Commit)
	}
	return err
}

// ReadPack takes in what [Store.WritePack] wrote of an increment, after the packs that it builds on.
func (s *Store) ReadPack(ctx context.Context, repo Repository, i Increment, r io.Reader) error {
	if err := checkID(append(i.tips(), i.Shallow...)...); err != nil {
		return err
	}
	m, release := s.use(repo.Key())
	defer release()
	if m.isKept(i.Commit) && !m.hasCommit(ctx, i.Commit) {
		if err := m.mendAsWriter(ctx, i.Commit); err != nil {
			return err
		}
	}
	return m.write(ctx, func() error {
		indexed := false
		return m.grow(ctx, i.Commit, func(ctx context.Context) error {
			// The pack can be read only once, and this runs again if the mirror was damaged.
			if !indexed {
				indexed = true
				if _, err := (command{gitDir: m.gitDir, stdin: r}).run(ctx, "index-pack", "--stdin", "--fix-thin"); err != nil {
					return err
				}
			}
			if err := m.addShallow(i.Shallow); err != nil {
				return err
			}
			if err := m.checkHistory(ctx, i.tips()...); err != nil {
				return err
			}
			return m.keep(i.tips()...)
		})
	})
}

func (d gitDir) addShallow(commits []string) error {
	if len(commits) == 0 {
		return nil
	}
	all := append(d.shallow(), commits...)
	slices.Sort(all)
	return d.replace("shallow", joinLines(slices.Compact(all)))
}

// mendAsWriter is mend for a reader that has met what may be damage.
func (m *mirror) mendAsWriter(ctx context.Context, id string) error {
	return m.write(ctx, func() error {
		if err := m.prepare(id); err != nil {
			return err
		}
		_, err := m.mend(ctx)
		return err
	})
}

// watchedWriter remembers its error, which git would report only as a broken pipe.
type watchedWriter struct {
	io.Writer
	err error
}

func (w *watchedWriter) Write(p []byte) (n int, err error) {
	n, w.err = w.Writer.Write(p)
	return n, w.err
}
