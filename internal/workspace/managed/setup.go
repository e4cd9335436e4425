package managed

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/tool"
)

const (
	// maxSetupOutput is how much is shown of the end of a failed setup's output.
	maxSetupOutput = 4 << 10
	// redactedOutput is how much more is kept until it is redacted, so that no secret is cut in two.
	redactedOutput = 64 << 10
	// setupPurpose is what a setup command is sealed for.
	setupPurpose = "workspace setup"
)

// setupMarker goes by the checkout's path, since the nodes on one machine see each other's processes.
func setupMarker(root string) string { return fmt.Sprintf("setup-%.16x", sha256.Sum256([]byte(root))) }

// runSetup runs a workspace's setup command, if it has one, and ends what that leaves running.
// It returns an error only if the command has not had its chance.
func (m *Manager) runSetup(ctx context.Context, w *slot) (*session.WorkspaceSetup, error) {
	if w.stored.Setup == nil {
		return nil, nil //nolint:nilnil // No command has no outcome.
	}
	setup := &session.WorkspaceSetup{Command: w.stored.Setup.Command}
	command, err := m.setupCommand(w.stored)
	if err != nil {
		setup.Failure = "the setup command holds a secret that this node cannot unseal: " + err.Error()
		return setup, nil
	}
	release, err := m.setups.Acquire(ctx, w.stored.User)
	if err != nil {
		return nil, err
	}
	defer release()
	sandbox, err := m.o.Sandboxes.Managed(w.root)
	if err != nil {
		return nil, err
	}
	shell := tool.ShellConfig{Path: m.o.Config.Shell.Path, Wrapper: m.o.Config.Shell.Wrapper}
	var output tail
	executor := m.o.Executor(w.stored.User)
	tree := m.o.Quotas.Watch(w.stored.User, executor).Tree(setupMarker(w.root))
	defer tree.Stop()
	root, err := tree.Start(exec.Command{
		Argv:    shell.Argv(w.root, command),
		Dir:     w.root,
		Env:     append(executor.Environ(), "PWD="+w.root),
		Output:  &output,
		Sandbox: *sandbox,
		Timeout: m.o.Config.Workspaces.SetupTimeout,
	})
	if err != nil {
		return nil, fmt.Errorf("%w: the setup command did not start: %w", session.ErrUnavailable, err)
	}
	exit, err := root.Wait(ctx)
	switch {
	case errors.Is(err, exec.ErrTimeout):
		setup.Failure = fmt.Sprintf("the setup command was stopped after %v (workspaces.setup_timeout)", m.o.Config.Workspaces.SetupTimeout)
	case err != nil:
		return nil, fmt.Errorf("%w: the setup command did not finish: %w", session.ErrUnavailable, err)
	case exit != 0:
		setup.Failure = fmt.Sprintf("the setup command exited with code %d", exit)
	default:
		return setup, nil
	}
	text := executor.Secrets().Redact(string(output))
	setup.Output = term.Clean(strings.ToValidUTF8(text[max(0, len(text)-maxSetupOutput):], ""))
	return setup, nil
}

func (m *Manager) setupCommand(s stored) (string, error) {
	if s.SealedSetup == "" {
		return s.Setup.Command, nil
	}
	return m.o.Sealer.Open(s.SealedSetup, setupPurpose)
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = maxSetupOutput + redactedOutput
	*t = append(*t, p...)
	if len(*t) > 2*keep {
		*t = append((*t)[:0], (*t)[len(*t)-keep:]...)
	}
	return len(p), nil
}
