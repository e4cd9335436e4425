package js

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/troupe/troupe/internal/exec/process"
)

const runtimeVariable = "TROUPE_PLUGIN_RUNTIME"

// moveChannel puts the host's pipes on descriptors 8 and 9, where nothing that
// a script or its children print or read can disturb them.
const moveChannel = `exec "$@" 8<&0 9>&1 </dev/null >&2`

//go:embed runtime/*.mjs
var runtimeFiles embed.FS

// errUnloaded ends a process that has done nothing wrong.
var errUnloaded = errors.New("the plugin was unloaded")

// A child is a runtime's process. It ends when its connection does.
type child struct {
	*conn
	gone chan struct{} // closed when its whole tree is
}

func start(main string, o Options) (*child, error) {
	argv, err := findRuntime(o.Env)
	if err != nil {
		return nil, err
	}
	stdin, requests, inErr := os.Pipe()
	replies, stdout, outErr := os.Pipe()
	defer stdin.Close()
	defer stdout.Close()
	c := &child{conn: newConn(o.Limits), gone: make(chan struct{})}
	printed := &output{log: o.Log, flood: o.Limits.OutputBytes, flooded: c.end}
	tree := o.Processes.Tree(uuid.NewString())
	release := func() {
		tree.Stop()
		requests.Close()
		replies.Close()
	}
	var root *process.Process
	if err = cmp.Or(inErr, outErr); err == nil {
		root, err = tree.Start(process.Command{
			Argv: slices.Concat([]string{"/bin/sh", "-c", moveChannel, "sh"}, argv, []string{main}),
			Dir:  o.Dir, Env: o.Env, Output: printed, Stdin: stdin, Stdout: stdout,
		})
	}
	if err != nil {
		release()
		return nil, fmt.Errorf("start %s: %w", argv[0], err)
	}
	go c.read(replies)
	go c.write(requests)
	go func() {
		defer close(c.gone)
		if code, err := root.Wait(c.ctx); err == nil {
			c.end(fmt.Errorf("the plugin's process exited with code %d%s", code, printed.lastWords()))
		}
		release()
	}()
	return c, nil
}

// stop returns when the process and its descendants are gone.
func (c *child) stop() {
	c.end(errUnloaded)
	<-c.gone
}

// findRuntime prefers Bun, which is what OpenCode runs plugins on.
func findRuntime(env []string) ([]string, error) {
	names, chosen := []string{"bun", "node"}, getenv(env, runtimeVariable)
	if chosen != "" {
		names = []string{chosen}
	}
	for _, name := range names {
		switch path := lookPath(name, getenv(env, "PATH")); {
		case path == "":
		case strings.HasPrefix(filepath.Base(path), "bun"):
			// Left alone, Bun installs packages and obeys files of the working directory.
			return []string{path, "--no-install", "--no-env-file", "--config=/dev/null"}, nil
		default:
			return []string{path, "--enable-source-maps"}, nil
		}
	}
	if chosen != "" {
		return nil, fmt.Errorf("%s is %q, and there is no such program", runtimeVariable, chosen)
	}
	return nil, fmt.Errorf("JavaScript and TypeScript plugins need Node 20 or later, or Bun, and neither is in PATH: install one, or set %s to its path", runtimeVariable)
}

// lookPath passes over relative folders, in which a project could put a "node".
func lookPath(name, folders string) string {
	paths := []string{name}
	for _, folder := range filepath.SplitList(folders) {
		paths = append(paths, filepath.Join(folder, name))
	}
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			continue
		}
		if _, err := exec.LookPath(path); err == nil {
			return path
		}
	}
	return ""
}

func getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// unpacked is a private folder with the runtime's files and a compiled script.
// A process needs it only until it has imported them.
type unpacked string

func unpack(code []byte) (unpacked, error) {
	dir, err := os.MkdirTemp("", "troupe-plugin-")
	if err != nil {
		return "", err
	}
	u := unpacked(dir)
	if err := cmp.Or(os.CopyFS(dir, runtimeFiles), os.WriteFile(u.script(), code, 0o600)); err != nil {
		u.remove()
		return "", err
	}
	return u, nil
}

func (u unpacked) main() string   { return filepath.Join(string(u), "runtime", "main.mjs") }
func (u unpacked) script() string { return filepath.Join(string(u), "plugin.mjs") }
func (u unpacked) remove()        { _ = os.RemoveAll(string(u)) }

// cleanUp runs the script's own clean-up, and then stops it.
func (c *child) cleanUp() error {
	defer c.stop()
	ctx, cancel := context.WithTimeout(context.Background(), c.limits.Cleanup)
	defer cancel()
	defer context.AfterFunc(ctx, func() { c.end(fmt.Errorf("it took more than %v", c.limits.Cleanup)) })()
	select {
	case <-c.ctx.Done():
		return nil // Its death has been reported.
	default:
		return c.call(c.ctx, "cleanup", nil, nil)
	}
}
