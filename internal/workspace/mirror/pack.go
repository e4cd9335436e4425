package mirror

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// WritePack writes a commit and its history as a git pack, without what the commits in have lead to.
// Those that this mirror lacks are ignored. An error of w's is returned as it is.
func (s *Store) WritePack(ctx context.Context, repo Repository, commit string, have []string, w io.Writer) error {
	m, release := s.use(repo.Key())
	defer release()
	if !m.has(ctx, commit) {
		return fmt.Errorf("%w: the mirror of %.200s lacks the commit %.64s", session.ErrUnavailable, repo.URL, commit)
	}
	revisions := []string{commit}
	for _, old := range have {
		if isID(old) && m.isKept(old) {
			revisions = append(revisions, "^"+old)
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
		_ = m.mendAsWriter(ctx, commit)
	}
	return err
}

// ReadPack takes in what [Store.WritePack] wrote of base, after the packs of the commits that it left out.
func (s *Store) ReadPack(ctx context.Context, repo Repository, base Base, r io.Reader) error {
	if err := checkID(append([]string{base.Commit}, base.Shallow...)...); err != nil {
		return err
	}
	m, release := s.use(repo.Key())
	defer release()
	if m.isKept(base.Commit) && !m.hasCommit(ctx, base.Commit) {
		if err := m.mendAsWriter(ctx, base.Commit); err != nil {
			return err
		}
	}
	return m.write(ctx, func() error {
		indexed := false
		return m.grow(ctx, base.Commit, func(ctx context.Context) error {
			// The pack can be read only once, and this runs again if the mirror was damaged.
			if !indexed {
				indexed = true
				if _, err := (command{gitDir: m.gitDir, stdin: r}).run(ctx, "index-pack", "--stdin", "--fix-thin"); err != nil {
					return err
				}
			}
			if err := m.addShallow(base.Shallow); err != nil {
				return err
			}
			if err := m.checkHistory(ctx, base.Commit); err != nil {
				return err
			}
			return m.keep(base.Commit)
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
