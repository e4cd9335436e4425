package workload

import (
	"context"
	"encoding/json"
	"net/http"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/report"
)

var checkout = Workload{
	Name:       "checkout",
	Short:      "Making a managed workspace, beside git clone --shared, and what its checkpoints cost",
	ownsServer: true,
	troupeOnly: "OpenCode has no managed workspaces",
	define: func(f Flags) round {
		files := f.Int("files", 10_000, 1, 1_000_000, "files in the repository")
		count := f.Int("workspaces", 7, 1, 1000, "workspaces after the first, which warms the mirror")
		turns := f.Int("turns", 20, 1, 10_000, "turns that each change one line and run a command")
		return func(ctx context.Context, t *Trial) error {
			if err := t.makeRepository(ctx, *files); err != nil {
				return err
			}
			// A server's repository is packed, and so is the mirror.
			if err := t.git(ctx, "repack", "-adq"); err != nil {
				return err
			}
			directory, err := t.makeWorkspaces(ctx, *count)
			if err != nil {
				return err
			}
			if err := t.client.Subscribe(ctx, 1); err != nil {
				return err
			}
			if err := t.editIn(ctx, t.workspace, "plain turn", *turns); err != nil {
				return err
			}
			return t.editIn(ctx, directory, "managed turn", *turns)
		}
	},
}

// makeWorkspaces times workspaces and plain clones by turns, and returns the last workspace.
func (t *Trial) makeWorkspaces(ctx context.Context, count int) (directory string, err error) {
	body, err := json.Marshal(map[string]string{"repository": t.workspace})
	if err != nil {
		return "", err
	}
	create := func() error {
		reply, err := t.client.Call(ctx, http.MethodPost, "/api/troupe/workspace", body)
		directory = reply.Get("data.directory").Str
		return err
	}
	first, err := timeAfterSync(create)
	if err != nil {
		return "", err
	}
	t.addTime("first workspace", first)

	workspaces, clones := report.NewLatencies(), report.NewLatencies()
	err = t.each(ctx, "cloning", count, 1, func(ctx context.Context, i int) error {
		took, err := timeAfterSync(create)
		if err != nil {
			return err
		}
		workspaces.Add(took)
		took, err = timeAfterSync(func() error {
			return t.git(ctx, "clone", "--quiet", "--shared", ".", filepath.Join(t.dir, "clones", strconv.Itoa(i)))
		})
		clones.Add(took)
		return err
	})
	t.tally.AddLatencies("workspace", workspaces)
	t.tally.AddLatencies("git clone --shared", clones)
	return directory, err
}

// timeAfterSync first writes out what earlier work has left, so that work does not pay for it.
func timeAfterSync(work func() error) (time.Duration, error) {
	syscall.Sync()
	began := time.Now()
	err := work()
	return time.Since(began), err
}

// editIn times turns in a new session, and measures what each adds to a backup.
func (t *Trial) editIn(ctx context.Context, directory, name string, turns int) error {
	const backup = "/api/troupe/backup"
	id, err := t.client.Create(ctx, directory)
	if err != nil {
		return err
	}
	before, err := t.client.Size(ctx, backup)
	if err != nil {
		return err
	}
	if err := t.timeEdits(ctx, t.client.Follow(id), name, turns); err != nil {
		return err
	}
	after, err := t.client.Size(ctx, backup)
	t.tally.Add(name+" in a backup", "B", report.Lower, float64(after-before)/float64(turns))
	return err
}

func (t *Trial) timeEdits(ctx context.Context, s *client.Session, name string, turns int) error {
	e := &editor{path: sourcePath(0)}
	times := report.NewLatencies()
	err := t.each(ctx, "editing", turns, 1, func(ctx context.Context, _ int) error {
		began := time.Now()
		err := s.Run(ctx, e.next())
		times.Add(time.Since(began))
		return err
	})
	t.tally.AddLatencies(name, times)
	return err
}
