package snapshot

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A checkpointed is a managed root with the chain of its exports, as a host keeps it.
type checkpointed struct {
	*fixture
	origin     *fixture
	base, last string
	chain      []byte
}

// tryGit runs git in the root, with none of the machine's settings.
func (f *fixture) tryGit(args ...string) (string, error) {
	cmd := exec.Command("git", append([]string{
		"-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "gc.auto=0", "-c", "maintenance.auto=false",
	}, args...)...)
	cmd.Dir = f.root
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + f.data, "GIT_CONFIG_NOSYSTEM=1", "GIT_EDITOR=true"}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (f *fixture) git(args ...string) string {
	f.Helper()
	out, err := f.tryGit(args...)
	if err != nil {
		f.Fatalf("git %q: %v\n%s", args, err, out)
	}
	return out
}

// commitAll makes the root a repository whose one commit has all its files.
func (f *fixture) commitAll(initFlags ...string) {
	f.git(append([]string{"init", "-q", "-b", "main", "--template="}, initFlags...)...)
	f.git("add", "-Af")
	f.git("commit", "-qm", "first", "--allow-empty")
}

// clone returns a managed clone of f on a node of its own, with its base taken.
func (f *fixture) clone() *checkpointed {
	c := &checkpointed{fixture: newFixture(f.TB), origin: f}
	c.root = filepath.Join(c.data, "workspaces", "wsp")
	f.git("clone", "-q", "--shared", "--template=", ".", c.root)
	f.Cleanup(func() { c.unlock() })
	c.store.Hidden = func() []string { return []string{c.data} }
	c.store.Manage(c.root, "repository")
	var err error
	c.base, err = c.store.TakeBase(f.Context(), c.root, "main")
	c.must(err)
	c.last = c.base
	return c
}

// unlock lets an ordinary user delete the root.
func (f *fixture) unlock() {
	_ = filepath.WalkDir(f.root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
}

// checkpoint takes a snapshot, and returns the size of its export.
func (c *checkpointed) checkpoint() int {
	c.Helper()
	id := c.take()
	var export bytes.Buffer
	c.must(c.store.Export(c.Context(), c.root, &export, c.last, id))
	c.last = id
	c.chain = append(c.chain, export.Bytes()...)
	return export.Len()
}

// failOver makes the root again on another node, from the origin and the chain alone.
func (c *checkpointed) failOver() *checkpointed {
	c.Helper()
	other := c.origin.clone()
	if other.base != c.base {
		c.Fatal("another node has another base")
	}
	_, err := other.store.Import(c.Context(), other.root, bytes.NewReader(c.chain))
	c.must(err)
	c.must(other.store.Checkout(c.Context(), other.root, c.last))
	other.last = c.last
	other.chain = bytes.Clone(c.chain)
	return other
}

// files is contents without the git directories, and without the root's own mode.
func (f *fixture) files() map[string]string {
	found := f.contents()
	for path := range found {
		if path == "" || inGitDir(path) {
			delete(found, path)
		}
	}
	return found
}

// lines returns about size bytes of text that hardly compresses.
func lines(size int) string {
	random := rand.New(rand.NewPCG(1, uint64(size)))
	var text strings.Builder
	for text.Len() < size {
		fmt.Fprintf(&text, "%x %x %x\n", random.Uint64(), random.Uint64(), random.Uint64())
	}
	return text.String()
}

// insertLine adds a line in the middle of a file.
func (f *fixture) insertLine(file, line string) {
	text, err := os.ReadFile(f.at(file))
	f.must(err)
	f.write(file, string(text[:len(text)/2])+line+"\n"+string(text[len(text)/2:]))
}

// diskUse returns the size of the files that match a pattern in the snapshots' folder.
func (f *fixture) diskUse(pattern string) (size int64) {
	paths, err := filepath.Glob(filepath.Join(f.data, folder, pattern))
	f.must(err)
	for _, path := range paths {
		info, err := os.Stat(path)
		f.must(err)
		size += info.Size()
	}
	return size
}
