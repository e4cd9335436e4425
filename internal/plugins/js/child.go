package js

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/google/uuid"

	"github.com/troupe/troupe/internal/exec"
)

const runtimeVariable = "TROUPE_PLUGIN_RUNTIME"

// moveChannel puts the host's pipes on descriptors 8 and 9, where nothing that
// a script or its children print or read can disturb them.
const moveChannel = `exec "$@" 8<&0 9>&1 </dev/null >&2`

// errUnloaded is the cause when a process is ended on purpose, and has not crashed.
var errUnloaded = errors.New("the plugin was unloaded")

// A child is a runtime's process. It ends when its connection does.
type child struct {
	*conn
	gone chan struct{} // closed when its whole process tree has ended
}

func start(main string, o Options) (*child, error) {
	argv, err := findRuntime(o.Env)
	if err != nil {
		return nil, err
	}
	stdin, requests, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", argv[0], err)
	}
	defer stdin.Close()
	replies, stdout, err := os.Pipe()
	if err != nil {
		requests.Close()
		return nil, fmt.Errorf("start %s: %w", argv[0], err)
	}
	defer stdout.Close()
	c := &child{conn: newConn(o.Limits), gone: make(chan struct{})}
	printed := &output{log: o.Log, limit: o.Limits.OutputBytes, onExceeded: c.end}
	tree := o.Processes.Tree(uuid.NewString())
	var scratch string
	release := func() {
		tree.Stop()
		requests.Close()
		replies.Close()
		_ = os.RemoveAll(scratch) // It is among the temporary files.
	}
	if o.Dir == "" {
		if scratch, err = os.MkdirTemp("", "troupe-plugin-"); err != nil {
			release()
			return nil, fmt.Errorf("start %s: %w", argv[0], err)
		}
		o.Dir = scratch
	}
	root, err := tree.Start(exec.Command{
		Argv:   slices.Concat([]string{"/bin/sh", "-c", moveChannel, "sh"}, argv, []string{main}),
		Dir:    o.Dir,
		Env:    o.Env,
		Output: printed,
		Stdin:  stdin,
		Stdout: stdout,
	})
	if err != nil {
		release()
		return nil, fmt.Errorf("start %s: %w", argv[0], err)
	}
	go c.read(replies)
	go c.write(requests)
	go func() {
		defer close(c.gone)
		if code, err := root.Wait(c.ctx); err == nil {
			c.end(fmt.Errorf("the plugin's process exited with code %d%s", code, printed.tailNote()))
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

// cleanUp runs the script's own clean-up, and then stops it.
func (c *child) cleanUp() error {
	defer c.stop()
	ctx, cancel := context.WithTimeout(context.Background(), c.limits.Cleanup)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { c.end(fmt.Errorf("it took more than %v", c.limits.Cleanup)) })
	defer stop()
	select {
	case <-c.ctx.Done():
		return nil // The process has ended already, and that has been reported.
	default:
		return c.call(c.ctx, "cleanup", nil, nil)
	}
}
