package demo

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	// changeCommand leaves a commit, a deletion, a link and a file that git knows nothing of.
	changeCommand = `echo 'echo hello' > greet.sh && chmod +x greet.sh && git add greet.sh && git commit -qm 'Add a greeting'
rm old.txt; ln -s greet.sh hello; echo 'Not committed yet.' > notes.txt
`
	inspectCommand = "git log --format=%s; git status --short; ./hello; cat notes.txt"
	inspection     = "Add a greeting\nBegin\n D old.txt\n?? hello\n?? notes.txt\nhello\nNot committed yet.\n"
	branch         = "demo/greeting"
)

// checkout is a managed workspace with a session in it.
type checkout struct {
	workspace, session, origin string
}

// root returns where a node has the checkout's files, if it has them.
func (c checkout) root(node *host) string {
	return workspace.Checkouts{DataDir: node.path(node.name)}.Root(c.workspace)
}

// changeFiles has a session work in a checkout that only node has.
func (d *demo) changeFiles(ctx context.Context, node *host) (c checkout, err error) {
	c.origin, err = d.newRepository(ctx)
	if err != nil {
		return c, err
	}
	w, err := node.CreateWorkspace(ctx, session.NewWorkspace{Repository: c.origin})
	if err != nil {
		return c, err
	}
	c.workspace = w.ID
	c.session, err = d.begin(ctx, w.Directory, changePrompt)
	if err != nil {
		return c, err
	}
	found, err := d.lastOutput(ctx, c.session)
	if err != nil {
		return c, err
	}
	d.say("Session B has a checkout of its own. It commits a script, and leaves other changes uncommitted:")
	d.quote(term.Clean(strings.TrimSpace(found)))
	d.claim(found == inspection && slices.Equal(d.nodesWith(c), []*host{node}), "Only %s has those files on its disk.", node.name)
	return c, nil
}

// checkFilesMoved has the session look at its files again, and pushes them.
func (d *demo) checkFilesMoved(ctx context.Context, c checkout) error {
	if err := d.prompt(ctx, c.session, inspectPrompt, session.Steer); err != nil {
		return err
	}
	found, err := d.lastOutput(ctx, c.session)
	if err != nil {
		return err
	}
	homes := d.nodesWith(c)
	if len(homes) != 1 {
		return fmt.Errorf("session B's files are on %s", term.Count(len(homes), "node"))
	}
	d.say("B looks at its files again:")
	d.quote(term.Clean(strings.TrimSpace(found)))
	d.claim(found == inspection, "They came out of the journal onto %s, with the commit, the mode, the link and the deletion.", homes[0].name)

	if _, err := d.host.PushWorkspace(ctx, c.workspace, session.NewPush{Branch: branch, Message: "Add the rest"}); err != nil {
		return err
	}
	files, err := d.git(ctx, c.origin, "ls-tree", "--name-only", branch)
	if err != nil {
		return err
	}
	d.claim(files == "greet.sh\nhello\nnotes.txt\n", "B's work is now the branch %s of its repository.", branch)
	return nil
}

func (d *demo) nodesWith(c checkout) []*host {
	return slices.DeleteFunc(slices.Clone(d.nodes), func(node *host) bool { return readFile(c.root(node), "notes.txt") == "" })
}

// lastOutput waits for a session's turn, and returns what its latest call has printed.
func (d *demo) lastOutput(ctx context.Context, id string) (string, error) {
	j, err := d.finalJournal(ctx, id)
	if err != nil {
		return "", err
	}
	calls := eventsOf[session.ToolSettled](j)
	if len(calls) == 0 {
		return "", fmt.Errorf("session %s has made no call", id)
	}
	return strings.Join(calls[len(calls)-1].Result.Output, "\n"), nil
}

// newRepository makes a repository with one commit.
func (d *demo) newRepository(ctx context.Context) (string, error) {
	dir, err := d.workspace("origin", map[string]string{"old.txt": "Out of date.\n"})
	if err != nil {
		return "", err
	}
	for _, args := range [][]string{{"init"}, {"add", "."}, {"commit", "--message=Begin"}} {
		if _, err := d.git(ctx, dir, args...); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// git reads none of the user's settings.
func (d *demo) git(ctx context.Context, dir string, args ...string) (string, error) {
	identity := []string{"-c", "user.name=Demo", "-c", "user.email=demo@example.invalid"}
	cmd := exec.CommandContext(ctx, "git", append(identity, args...)...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + d.root, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, out)
	}
	return string(out), nil
}
