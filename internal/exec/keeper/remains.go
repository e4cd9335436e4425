package keeper

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/troupe/troupe/internal/exec"
)

const (
	remainsName = "killed-output"
	// maxRemains bounds the bytes of all the files together, and maxRemainsAge how long one waits for its session.
	maxRemains    = 64 << 20
	maxRemainsAge = 7 * 24 * time.Hour
)

// remains is the path of a folder in which a keeper that no host has come for leaves the ends of
// its commands' output: a file of frames for each marker. The empty path holds nothing.
// Errors are passed over, since the calls are unknown with or without their output.
type remains string

// leave stores as many of the outputs as there is room for.
func (r remains) leave(outputs map[string]*output) {
	if len(outputs) == 0 {
		return
	}
	room := maxRemains - r.prune()
	_ = os.Mkdir(string(r), 0o700)
	root, err := os.OpenRoot(string(r))
	if err != nil {
		return
	}
	defer root.Close()
	for marker, o := range outputs {
		frames := o.ends()
		if size := int64(len(frames)); size > 0 && size <= room {
			room -= size
			_ = root.WriteFile(marker, frames, 0o600)
		}
	}
}

// replay writes what a command has printed to output. A file that was cut short gives its whole frames.
func (r remains) replay(marker string, output io.Writer) (exec.Process, error) {
	file, err := os.OpenInRoot(string(r), marker)
	if err != nil {
		return nil, exec.ErrNotHeld
	}
	defer file.Close()
	f := follower{pipe: file, output: output}
	_, _ = f.copy() // The file has no exit.
	return killed{}, nil
}

// killed is a root that its keeper has ended before it went.
type killed struct{}

func (killed) Wait(context.Context) (int, error) { return -1, exec.ErrKilled }

func (r remains) remove(markers []string) {
	root, err := os.OpenRoot(string(r))
	if err != nil {
		return
	}
	defer root.Close()
	for _, marker := range markers {
		_ = root.Remove(marker)
	}
}

// prune removes the stale files, and the folder if it is empty. It returns the size of the rest.
func (r remains) prune() (size int64) {
	entries, _ := os.ReadDir(string(r))
	var stale []string
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || time.Since(info.ModTime()) > maxRemainsAge {
			stale = append(stale, entry.Name())
		} else {
			size += info.Size()
		}
	}
	r.remove(stale)
	_ = os.Remove(string(r))
	return size
}

// ends returns the frames for the start and the end of what is held.
func (o *output) ends() (frames []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.held != nil {
		o.held.ends().replay(func(kind byte, payload []byte) { frames = appendFrame(frames, kind, payload) })
	}
	return frames
}

// giveUp begins to kill the trees that no host has come for, and leaves their output for a later one.
func (k *keeper) giveUp() {
	outputs := map[string]*output{}
	k.mu.Lock()
	for marker, t := range k.trees {
		if t.cut == "" {
			k.kill(t)
		}
		if t.started() {
			outputs[marker] = t.roots[0].output
		}
	}
	k.mu.Unlock()
	k.remains.leave(outputs)
}
