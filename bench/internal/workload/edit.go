package workload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/provider"
)

const filesPerFolder = 100

var edit = Workload{
	Name:  "edit",
	Short: "Turns that edit a file and run a command, in a git workspace",
	define: func(f Flags) round {
		files := f.Int("files", 2000, 1, 1_000_000, "files in the workspace")
		sessions := f.Int("sessions", 8, 1, 1000, "sessions that run at once, each with a file of its own")
		each := f.Int("turns", 10, 1, 10_000, "turns in each session")
		snapshots := f.Set.Bool("snapshots", false, "turn on the servers' workspace snapshots")
		return func(ctx context.Context, t *Trial) error {
			if *snapshots {
				if err := t.enableSnapshots(ctx); err != nil {
					return err
				}
			}
			if err := t.makeRepository(ctx, max(*files, *sessions)); err != nil {
				return err
			}
			all, err := t.prepare(ctx, 1, *sessions)
			if err != nil {
				return err
			}
			editors := map[*client.Session]*editor{}
			for i, s := range all {
				editors[s] = &editor{path: sourcePath(i)}
			}
			do := func(ctx context.Context, s *client.Session) error { return s.Run(ctx, editors[s].next()) }
			if _, err := t.drive(ctx, load{phase: "warming up", sessions: all, each: 1, do: do}); err != nil {
				return err
			}
			return t.measure(ctx, "turn", load{sessions: all, each: *each, do: do})
		}
	},
}

func (t *Trial) enableSnapshots(ctx context.Context) error {
	if t.urls != nil {
		return errors.New("--snapshots cannot change the config of a --url: set snapshots there")
	}
	t.spec.Config["snapshots"] = true
	return t.reopen(ctx)
}

// editor raises the revision in one file, turn by turn.
type editor struct {
	path     string
	revision int
}

// next returns the script for the next turn. Its command prints the revision in capitals,
// which proves that the command really ran, and on the edited file.
func (e *editor) next() *provider.Script {
	before, after := revision(e.revision), revision(e.revision+1)
	e.revision++
	editArgs := fmt.Sprintf(`{"path":%q,"oldString":%q,"newString":%q}`, e.path, before, after)
	shellArgs := fmt.Sprintf(`{"command":"head -n 1 %s | tr a-z A-Z"}`, e.path)
	return &provider.Script{Deltas: answer, Calls: []provider.Call{
		{Tool: "edit", Arguments: editArgs},
		{Tool: "shell", Arguments: shellArgs, Want: strings.ToUpper(after)},
	}}
}

func revision(n int) string   { return fmt.Sprintf("revision %d here", n) }
func sourcePath(i int) string { return fmt.Sprintf("src/%d/%d.txt", i/filesPerFolder, i) }

func (t *Trial) makeRepository(ctx context.Context, files int) error {
	if err := t.each(ctx, "making the workspace", files, 1, func(_ context.Context, i int) error {
		path := filepath.Join(t.workspace, sourcePath(i))
		text := revision(0) + "\n" + strings.Repeat(fmt.Sprintf("a line of file %d\n", i), 40)
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
	}); err != nil {
		return err
	}
	for _, args := range []string{"init -q", "add -A", "commit -q -m Start"} {
		if err := t.git(ctx, strings.Fields(args)...); err != nil {
			return err
		}
	}
	return nil
}

// git runs git in the trial's workspace.
func (t *Trial) git(ctx context.Context, args ...string) error {
	// Left to itself, git would pack the objects in the background, during the round.
	settings := []string{
		"-c", "user.name=bench", "-c", "user.email=bench@localhost",
		"-c", "gc.auto=0", "-c", "maintenance.auto=false",
	}
	git := exec.CommandContext(ctx, "git", append(settings, args...)...)
	git.Dir = t.workspace
	git.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.dir, "GIT_CONFIG_NOSYSTEM=1"}
	if out, err := git.CombinedOutput(); err != nil {
		return fmt.Errorf("git %s: %w: %s", args[0], err, out)
	}
	return nil
}
