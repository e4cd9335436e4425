package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

// maxPushBytes bounds the pack of one push.
const maxPushBytes = 2 << 30

// A Change is a file that differs between the base and the work.
type Change struct {
	Path string
	// Status is "added", "deleted" or "modified".
	Status string
	// Additions and Deletions count lines. Both are 0 for a binary file.
	Additions, Deletions int

	// mode and id are the file's in the work, and oldID its id in the base.
	mode, id, oldID string
}

// An outgoing is a repository of the host's that holds one checkout's work for a while. It is not
// the mirror, since other workspaces can read that.
type outgoing struct {
	gitDir
	checkout Checkout
	commit   string
}

// withOutgoing takes a commit out of a checkout, checks its objects, and calls f.
func (s *Store) withOutgoing(ctx context.Context, c Checkout, commit string, f func(context.Context, outgoing) error) error {
	if err := checkID(commit); err != nil {
		return err
	}
	_, releaseMirror := s.use(c.Repository.Key())
	defer releaseMirror()
	if err := s.Fetch(ctx, c.Repository, c.Base); err != nil {
		return err
	}
	scratch, release := s.use(scratchPrefix + rand.Text())
	defer release()
	defer os.RemoveAll(scratch.path())
	ctx, stop := scratch.whileRoom(ctx)
	defer stop()
	out := outgoing{gitDir: scratch.gitDir, checkout: c, commit: commit}
	err := errors.Join(out.initBare(commit), out.addShallow(c.Base.Shallow))
	if c.Base.Commit != "" {
		err = errors.Join(err, out.replace(alternatesFile, s.Objects(c.Repository)+"\n"), scratch.keep(c.Base.Commit))
	}
	if err != nil {
		return fmt.Errorf("%w: %w", session.ErrUnavailable, err)
	}
	if err := out.receive(ctx); err != nil {
		return err
	}
	return f(ctx, out)
}

// receive has the checkout's git write a pack, of which the host's git believes nothing unchecked.
func (out outgoing) receive(ctx context.Context) error {
	ctx, cancel := withTimeout(ctx, workTimeout, "taking the commits out")
	defer cancel()
	r, w := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := out.pack(ctx, w)
		w.Close()
		packed <- err
	}()
	_, err := command{gitDir: out.gitDir, stdin: r}.run(ctx, "index-pack", "--stdin", "--strict", fmt.Sprint("--max-input-size=", maxPushBytes))
	r.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return inCheckout(packErr)
	}
	if err == nil {
		err = out.checkHistory(ctx, out.commit+"^{commit}")
	}
	if f, ok := errors.AsType[*failure](err); ok && refused(err) && !strings.Contains(f.message, "No space left") {
		return fmt.Errorf("%w: the workspace's commits cannot be pushed: %w", session.ErrConflict, f)
	}
	return err
}

func (out outgoing) pack(ctx context.Context, w io.Writer) error {
	git, err := out.checkout.open(ctx)
	if err != nil {
		return err
	}
	revisions := []string{out.commit}
	if base := out.checkout.Base.Commit; base != "" {
		revisions = append(revisions, "^"+base)
	}
	stdin, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	// Two lines fit in any pipe.
	_, err = input.WriteString(joinLines(revisions))
	if err := errors.Join(err, input.Close()); err != nil {
		return err
	}
	return git.Pipe(ctx, stdin, w, "pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout")
}

var statusNames = map[string]string{"A": "added", "D": "deleted", "M": "modified", "T": "modified"}

// changes compares the work with the base.
func (out outgoing) changes(ctx context.Context) ([]Change, error) {
	from := out.checkout.Base.Commit
	if from == "" {
		empty, err := out.git(ctx, "hash-object", "-t", "tree", "--stdin")
		if err != nil {
			return nil, err
		}
		from = strings.TrimSpace(empty)
	}
	text, err := out.git(ctx, "diff-tree", "-r", "-z", "--no-renames", "--raw", "--numstat", from, out.commit)
	if err != nil {
		return nil, err
	}
	// Git prints ":MODE MODE ID ID STATUS" and a path for each file, and then each one's counts.
	var changes []Change
	rest := records(text)
	for len(rest) > 1 && strings.HasPrefix(rest[0], ":") {
		fields := strings.Fields(rest[0])
		changes = append(changes, Change{Path: rest[1], Status: statusNames[fields[4]], mode: fields[1], oldID: fields[2], id: fields[3]})
		rest = rest[2:]
	}
	for i, record := range rest[:min(len(rest), len(changes))] {
		counts := strings.SplitN(record, "\t", 3)
		changes[i].Additions, _ = strconv.Atoi(counts[0]) // A binary file has "-".
		changes[i].Deletions, _ = strconv.Atoi(counts[1])
	}
	return changes, nil
}

// Changes returns the files in which a commit of the checkout differs from its base.
func (s *Store) Changes(ctx context.Context, c Checkout, commit string) (changes []Change, err error) {
	if commit == c.Base.Commit {
		return nil, nil
	}
	err = s.withOutgoing(ctx, c, commit, func(ctx context.Context, out outgoing) error {
		changes, err = out.changes(ctx)
		return err
	})
	return changes, err
}
