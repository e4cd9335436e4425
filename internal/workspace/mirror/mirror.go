package mirror

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

const (
	// keptRefs has a ref for each commit or tag that was fetched, named by its id, so these refs lead
	// to all that a clone can borrow. One is written after its objects, so a fetch that was cut short leaves none.
	keptRefs = "refs/kept"
	// maxPacks is how many packs a mirror may have before the small ones are joined.
	maxPacks = 32
	// roomInterval is how often the disk is looked at while a mirror grows.
	roomInterval = 200 * time.Millisecond
)

// A mirror is the bare repository from which the clones of one origin borrow their objects.
type mirror struct {
	gitDir
	room  func() error
	users int // guarded by Store.mu

	// writer is held to change the mirror, and guards answers. Readers do without it.
	writer  await.Semaphore
	answers map[question]answer
}

// write runs f as the mirror's only writer.
func (m *mirror) write(ctx context.Context, f func() error) error {
	if err := m.writer.Acquire(ctx); err != nil {
		return err
	}
	defer m.writer.Release()
	return f()
}

func (m *mirror) isKept(commit string) bool {
	ref, _ := os.ReadFile(m.path(keptRefs, commit))
	return string(ref) == commit+"\n"
}

func (m *mirror) has(ctx context.Context, commit string) bool {
	return isID(commit) && m.isKept(commit) && m.hasCommit(ctx, commit)
}

func (m *mirror) keep(ids ...string) (err error) {
	for _, id := range ids {
		err = errors.Join(err, m.replace(filepath.Join(keptRefs, id), id+"\n"))
	}
	return err
}

func (m *mirror) kept() (ids []string) {
	for _, ref := range m.glob(keptRefs + "/*") {
		if id := filepath.Base(ref); isID(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// grow runs add, which brings objects with ids like this one. If git refuses, the cause may be
// damage, so the mirror is checked, and add runs again if any was found. The caller is the writer.
func (m *mirror) grow(ctx context.Context, id string, add func(context.Context) error) error {
	ctx, stop := m.whileRoom(ctx)
	defer stop()
	if err := m.prepare(id); err != nil {
		return err
	}
	err := add(ctx)
	if refused(err) && !errors.Is(err, session.ErrInvalid) {
		if damaged, _ := m.mend(ctx); damaged {
			err = add(ctx)
		}
	}
	if err != nil {
		// A pack that was cut short may be what fills the disk.
		return errors.Join(err, m.removeLeftovers())
	}
	if packs := m.glob("objects/pack/*.pack"); len(packs) > maxPacks {
		// This keeps every object, whether or not a ref leads to it. If it fails, git is only slower.
		_, _ = m.git(ctx, "repack", "--geometric=2", "-d", "-n", "-q")
	}
	return nil
}

func (m *mirror) prepare(id string) error {
	if err := errors.Join(m.initBare(id), m.removeLeftovers()); err != nil {
		return fmt.Errorf("%w: preparing the mirror: %w", session.ErrUnavailable, err)
	}
	return nil
}

// removeLeftovers removes what a git that was killed has left.
func (m *mirror) removeLeftovers() (err error) {
	for _, pattern := range []string{"*.lock", searchFolder, "objects/pack/tmp_*", "objects/pack/.tmp-*", "objects/pack/*.keep"} {
		for _, path := range m.glob(pattern) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}

// glob matches a pattern in the last name only, since the data folder's own may look like one.
func (m *mirror) glob(pattern string) (paths []string) {
	folder, name := filepath.Split(pattern)
	entries, _ := os.ReadDir(m.path(folder)) // A missing folder has no matches.
	for _, entry := range entries {
		if ok, _ := filepath.Match(name, entry.Name()); ok {
			paths = append(paths, m.path(folder, entry.Name()))
		}
	}
	return paths
}

// whileRoom returns a context that ends when the disk is too full.
func (m *mirror) whileRoom(ctx context.Context) (_ context.Context, stop func()) {
	if m.room == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	look := func() {
		if err := m.room(); err != nil {
			cancel(fmt.Errorf("%w: there is no room for the repository: %w", session.ErrUnavailable, err))
		}
	}
	look()
	go func() {
		for ticks := time.Tick(roomInterval); ; look() {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// mend removes the packs that are damaged, and forgets the commits that lack an object, so that
// they are fetched again. What is sound stays, since clones depend on it. The caller is the writer.
func (m *mirror) mend(ctx context.Context) (damaged bool, err error) {
	var bad []string
	for _, pack := range m.glob("objects/pack/*.pack") {
		_, err := m.git(ctx, "verify-pack", pack)
		if refused(err) {
			bad = append(bad, m.glob("objects/pack/"+strings.TrimSuffix(filepath.Base(pack), "pack")+"*")...)
		} else if err != nil {
			return false, err
		}
	}
	if err := removeAll(bad); err != nil {
		return false, err
	}
	broken, err := m.brokenRefs(ctx)
	if err != nil {
		return false, err
	}
	return len(bad)+len(broken) > 0, removeAll(broken)
}

// brokenRefs returns the files of the kept commits that lack an object.
func (m *mirror) brokenRefs(ctx context.Context) (broken []string, err error) {
	var sound []string
	for _, ref := range m.glob(keptRefs + "/*") {
		commit := filepath.Base(ref)
		if !isID(commit) || !m.isKept(commit) {
			broken = append(broken, ref)
			continue
		}
		_, err := command{gitDir: m.gitDir, stdin: lines(append(sound, commit))}.run(ctx, "rev-list", "--quiet", "--objects", "--stdin")
		switch {
		case err == nil:
			sound = append(sound, "^"+commit)
		case refused(err):
			broken = append(broken, ref)
		default:
			return nil, err
		}
	}
	return broken, nil
}

func removeAll(paths []string) (err error) {
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
