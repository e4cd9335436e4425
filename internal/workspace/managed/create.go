package managed

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/mirror"
)

const (
	// maxSetupBytes bounds a setup command.
	maxSetupBytes = 32 << 10
	// maxBeginnings is how often a creation starts over because its id was being deleted.
	maxBeginnings = 4
	// undoTimeout bounds the erasure of a creation that has failed. The sweep does what is left.
	undoTimeout = 30 * time.Second
)

var errOvertaken = fmt.Errorf("%w: another request has taken the workspace's creation over", session.ErrUnavailable)

// An Order is a request for a workspace that has been checked. Its credentials are sealed, so it is safe to store.
type Order struct {
	Repository mirror.Repository `json:"repository"`
	Ref        string            `json:"ref,omitempty"`
	// Setup has the host's secrets taken out. If it had any, SealedSetup has all of it.
	Setup       string `json:"setup,omitempty"`
	SealedSetup string `json:"sealedSetup,omitempty"`
}

// Admit checks all of a request but its id. It reaches no repository, and makes nothing.
// The order's workspaces are the owner's.
func (m *Manager) Admit(owner string, n session.NewWorkspace) (Order, error) {
	if err := m.o.Sandboxes.CheckUser(owner); err != nil {
		return Order{}, err
	}
	repository, err := m.mirrors.Admit(owner, n.Repository)
	if errors.Is(err, secret.ErrNoKey) {
		return Order{}, fmt.Errorf("%w: the repository's URL has credentials, and %w", session.ErrInvalid, err)
	}
	if err != nil {
		return Order{}, err
	}
	if err := mirror.CheckRef(n.Ref); err != nil {
		return Order{}, err
	}
	setup := strings.TrimSpace(strings.ReplaceAll(*cmp.Or(n.Setup, &m.o.Config.Workspaces.Setup), "\r\n", "\n"))
	if len(setup) > maxSetupBytes || strings.ContainsRune(setup, 0) {
		return Order{}, fmt.Errorf("%w: a setup command has at most %d KiB, and no NUL", session.ErrInvalid, maxSetupBytes>>10)
	}
	o := Order{Repository: repository, Ref: n.Ref, Setup: m.o.Executor(owner).Secrets().Redact(setup)}
	if o.Setup != setup {
		if n.Setup == nil && m.isMember(owner) { // The repository's own scripts could read it.
			return Order{}, fmt.Errorf(`%w: "workspaces.setup" holds a secret of the host's, so it does not run for members; `+
				`give the request a setup command of its own, or an empty one`, session.ErrForbidden)
		}
		o.SealedSetup, err = m.o.Sealer.Seal(setup, setupPurpose)
	}
	if errors.Is(err, secret.ErrNoKey) {
		return Order{}, fmt.Errorf("%w: the setup command has a secret, and %w", session.ErrInvalid, err)
	}
	return o, err
}

// Create makes a workspace for the caller, and returns once its checkout is ready and durable. With an id it
// can be repeated, also at the same moment and after a crash. A failure leaves nothing. That
// of the setup command is [session.ErrInvalid], with its output.
func (m *Manager) Create(ctx context.Context, n session.NewWorkspace) (session.Workspace, error) {
	order, err := m.Admit(identity.From(ctx).Owner(), n)
	if err != nil {
		return session.Workspace{}, err
	}
	if err := m.Renew(ctx, n.ID, order); err != nil {
		return session.Workspace{}, err
	}
	if err := m.checkShare(order.Repository.User); err != nil {
		return session.Workspace{}, err
	}
	return m.CreateFrom(ctx, cmp.Or(n.ID, ids.New(workspace.ManagedPrefix)), order)
}

// CreateFrom is Create for a request that Admit has passed.
func (m *Manager) CreateFrom(ctx context.Context, id string, o Order) (session.Workspace, error) {
	s := stored{Workspace: session.Workspace{ID: id, Repository: o.Repository.URL, Ref: o.Ref}, Origin: o.Repository}
	if o.Setup != "" {
		s.Setup = &session.WorkspaceSetup{Command: o.Setup}
		s.SealedSetup = o.SealedSetup
	}
	return m.create(ctx, s, m.cloneNew)
}

// Copy makes the workspace id with the files that the workspace from had at a snapshot, or has
// now if that is empty. This node must be the home of from. It can be repeated, as Create can.
func (m *Manager) Copy(ctx context.Context, from, snapshot, id string) (session.Workspace, error) {
	held, release := m.hold(from)
	defer release()
	var s stored
	var source source
	err := m.withFiles(ctx, from, func(ctx context.Context, w *slot) (err error) {
		if err := m.save(ctx, w); err != nil {
			return err
		}
		s = w.stored
		source.snapshot = cmp.Or(snapshot, w.last.Snapshot)
		source.pushed = w.last.Pushed
		source.older, err = m.needed(ctx, w) // A fork can undo the steps that it has copied.
		return err
	})
	if err != nil {
		return session.Workspace{}, err
	}
	if err := m.checkShare(s.User); err != nil {
		return session.Workspace{}, err
	}
	if has, _ := m.o.Snapshots.Has(ctx, held.root, source.snapshot); !has {
		return session.Workspace{}, fmt.Errorf("%w: %s has no snapshot %.100q", session.ErrInvalid, from, snapshot)
	}
	source.root = held.root
	s = stored{
		Workspace: session.Workspace{
			ID: id, Repository: s.Repository, Ref: s.Ref, CopyOf: from, Setup: s.Setup, Warnings: s.Warnings,
		},
		Origin:      s.Origin,
		Base:        s.Base,
		Pristine:    s.Pristine,
		Baseless:    s.Baseless,
		SealedSetup: s.SealedSetup,
	}
	return m.create(ctx, s, func(ctx context.Context, w *slot, s *stored) error { return m.cloneCopy(ctx, w, s, source) })
}

// A filler makes a new workspace's checkout and its first checkpoint, and completes its record.
type filler func(context.Context, *slot, *stored) error

func (m *Manager) create(ctx context.Context, s stored, fill filler) (session.Workspace, error) {
	if !workspace.IsManagedID(s.ID) {
		return session.Workspace{}, fmt.Errorf("%w: a workspace's id is %s and 26 letters or digits, unlike %.100q",
			session.ErrInvalid, workspace.ManagedPrefix, s.ID)
	}
	w := m.use(s.ID)
	defer m.done(w)
	s.User = s.Origin.User
	s.Directory = w.root
	s.State = session.WorkspaceCreating
	s.Creator = identity.From(ctx).Stored()
	s.Attempt = rand.Text()
	s.Created = m.now()
	err := m.locked(ctx, w, func(ctx context.Context) error {
		tenure, err := m.begin(ctx, w, &s)
		if err != nil || tenure == 0 {
			return err
		}
		if err := m.complete(ctx, w, s, fill); err != nil {
			return m.undoCreation(ctx, w, s.Attempt, causeOf(ctx, err))
		}
		m.touch(w)
		m.setLoaded(w, tenure)
		return nil
	})
	if err != nil {
		m.Wake() // It may have left a record.
		return session.Workspace{}, err
	}
	return m.Get(ctx, s.ID)
}

// begin stores the record of a new workspace, or takes over that of a creation which has not
// finished, and makes this node the home. It returns the tenure, or 0 if the workspace is ready.
func (m *Manager) begin(ctx context.Context, w *slot, s *stored) (tenure int, err error) {
	if found, err := m.read(s.ID); err == nil && (found.State == session.WorkspaceReady || found.User != s.User) {
		return 0, checkSame(found, *s)
	}
	if !m.o.Node.Ownership.TakesSessions() {
		return 0, movedError{s.ID}
	}
	if err := m.o.Quotas.CheckNow(ctx, s.User); err != nil {
		return 0, err
	}
	if err := m.makeRoom(ctx); err != nil {
		return 0, err
	}
	for range maxBeginnings {
		if _, _, err := m.table.Create(ctx, s.ID, *s); err != nil {
			return 0, err
		}
		var found stored
		found, tenure, err = m.claimUnfinished(ctx, w)
		switch {
		case errors.Is(err, session.ErrUnknownWorkspace):
		case err != nil:
			return 0, err
		case found.State == session.WorkspaceReady || found.User != s.User:
			return 0, checkSame(found, *s)
		case found.Attempt == s.Attempt && found.State == session.WorkspaceCreating:
			return tenure, nil
		case found.Origin.Key() == s.Origin.Key() && found.State == session.WorkspaceCreating:
			// Nobody else works on it, since this is the home and has the lock.
			return tenure, m.advance(ctx, w, found.Attempt, *s)
		default:
			if err := m.eraseUnfinished(ctx, w, found.Attempt); err != nil {
				return 0, err
			}
		}
	}
	return 0, errOvertaken
}

// claimUnfinished is claim for a workspace that may have no chain, and so no home. It returns
// the record as it is afterwards.
func (m *Manager) claimUnfinished(ctx context.Context, w *slot) (s stored, tenure int, err error) {
	if err := m.o.Checkpoints.Create(ctx, w.id); err != nil {
		return stored{}, 0, err
	}
	tenure, err = m.claim(w)
	if err == nil {
		s, err = m.read(w.id)
	}
	if errors.Is(err, session.ErrUnknownWorkspace) && m.isHome(w.id) {
		// Another node has just erased it, and the new chain would be left behind.
		m.warn(w.id, "cannot erase an empty chain", m.o.Checkpoints.Delete(ctx, w.id))
	}
	return s, tenure, err
}

func checkSame(found, asked stored) error {
	if found.User != asked.User { // It says nothing of another's workspace but that the id is in use.
		return fmt.Errorf("%w: the id %s is taken; choose another", session.ErrConflict, asked.ID)
	}
	if found.Repository != asked.Repository || found.Ref != asked.Ref || found.CopyOf != asked.CopyOf {
		return fmt.Errorf("%w: the workspace %s exists, and was made from another repository or ref", session.ErrConflict, found.ID)
	}
	return nil
}

// complete fills a workspace, and makes its record ready.
func (m *Manager) complete(ctx context.Context, w *slot, s stored, fill filler) error {
	if err := m.clear(ctx, w); err != nil {
		return err
	}
	m.adopt(w, s)
	if err := m.openChain(ctx, w); err != nil {
		return err
	}
	err := m.build(ctx, w, func(ctx context.Context) error { return fill(ctx, w, &s) })
	if err != nil {
		return err
	}
	s.Commit = s.Base.Commit
	s.Branch = s.Base.Branch
	s.State = session.WorkspaceReady
	return m.advance(ctx, w, s.Attempt, s)
}

// advance replaces the record of a creation, unless that is no longer the given attempt.
func (m *Manager) advance(ctx context.Context, w *slot, attempt string, next stored) error {
	return m.update(ctx, w, func(s *stored) error {
		if s.Attempt != attempt || s.State != session.WorkspaceCreating {
			return errOvertaken
		}
		*s = next
		return nil
	})
}

// undoCreation erases what a creation has made, also if that was cancelled, and returns its cause.
func (m *Manager) undoCreation(ctx context.Context, w *slot, attempt string, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	m.warn(w.id, "cannot erase a workspace that could not be made", m.eraseUnfinished(ctx, w, attempt))
	return cause
}

// cloneNew is the filler of a workspace that begins at a ref of its repository.
func (m *Manager) cloneNew(ctx context.Context, w *slot, s *stored) (err error) {
	s.Base, err = m.mirrors.Resolve(ctx, s.Origin, s.Ref)
	if err != nil {
		return err
	}
	release, err := m.making.Acquire(ctx, s.User)
	if err != nil {
		return err
	}
	defer release()
	var kept bool
	group, inGroup := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		kept, err = m.keepBase(inGroup, *s)
		return err
	})
	var pristine string
	var notes []string
	group.Go(func() (err error) {
		pristine, err = m.clone(inGroup, *s, w.root)
		if err == nil {
			notes, err = m.mirrors.Furnish(inGroup, s.Origin, s.Base, w.root)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	s.Pristine = pristine
	s.Warnings = notes
	s.Baseless = !kept
	if s.Baseless {
		s.Warnings = append(s.Warnings, baselessWarning)
	}
	m.adopt(w, *s)
	if s.Setup != nil {
		release() // Setup commands have a limit of their own, and a lower priority.
	}
	first, err := m.prepare(ctx, w)
	if err != nil {
		return err
	}
	return m.saveFirst(ctx, w, first, first, nil)
}

// prepare runs the setup command in a fresh clone, and returns the snapshot of the result.
func (m *Manager) prepare(ctx context.Context, w *slot) (string, error) {
	if w.stored.Setup == nil {
		return m.o.Snapshots.TakeFresh(ctx, w.root, w.stored.Pristine)
	}
	setup, err := m.runSetup(ctx, w)
	if err != nil {
		return "", err
	}
	if setup.Failure != "" {
		return "", fmt.Errorf("%w: %s", session.ErrInvalid, strings.TrimSpace(setup.Failure+"\n"+setup.Output))
	}
	return m.o.Snapshots.Take(ctx, w.root)
}

// source is what a copy begins with.
type source struct {
	root, snapshot, pushed string
	older                  []string
}

// cloneCopy is the filler of a workspace that begins with the files of another.
func (m *Manager) cloneCopy(ctx context.Context, w *slot, s *stored, from source) (err error) {
	if _, err := m.o.Checkpoints.Base(s.Origin.Key()).Hold(ctx, s.ID); err != nil {
		return err
	}
	if _, err := m.clone(ctx, *s, w.root); err != nil {
		return err
	}
	in, out := io.Pipe()
	var export errgroup.Group
	export.Go(func() error {
		return out.CloseWithError(m.o.Snapshots.Export(ctx, from.root, out, s.Pristine, append(from.older, from.snapshot)...))
	})
	_, err = m.o.Snapshots.Import(ctx, w.root, in)
	if err := errors.Join(err, in.Close(), export.Wait()); err != nil {
		return err
	}
	s.Setup, err = m.checkOut(ctx, w, from.snapshot)
	if err != nil {
		return err
	}
	first, err := m.o.Snapshots.Take(ctx, w.root)
	if err != nil {
		return err
	}
	return m.saveFirst(ctx, w, first, from.pushed, append(from.older, from.snapshot))
}

// saveFirst makes a snapshot a new workspace's first checkpoint.
func (m *Manager) saveFirst(ctx context.Context, w *slot, id, pushed string, older []string) error {
	return m.makeCurrent(w, func() error {
		first, err := m.describe(ctx, w, id, pushed)
		if err != nil {
			return err
		}
		return m.replace(ctx, w, first, older)
	})
}
