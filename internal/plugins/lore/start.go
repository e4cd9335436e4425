package lore

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/troupe/troupe/plugin"
)

const (
	startPoll = 50 * time.Millisecond
	// maxLogBytes is the size at which the gateway's log begins anew.
	maxLogBytes = 8 << 20
)

// start runs a gateway on the first port that it can take.
func (f *finder) start(ctx context.Context, h plugin.Host, command []string) (g *gateway, err error) {
	tooSlow := fmt.Errorf("it did not answer within %v", f.timeouts.start)
	ctx, cancel := context.WithTimeoutCause(ctx, f.timeouts.start, tooSlow)
	defer cancel()
	if err := os.MkdirAll(f.dataFolder(), 0o700); err != nil {
		return nil, err
	}
	logPath := filepath.Join(f.dataFolder(), "troupe-gateway.log")
	// A free port gets two tries, since another program may take it first.
	for _, port := range append(slices.Clone(f.ports), 0, 0) {
		if port, err = freePort(port); err != nil {
			continue
		}
		if g, err = f.startOn(ctx, h, command, port, logPath); err == nil {
			return g, nil
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil, fmt.Errorf("%s did not start: %w; its output is in %s", command[0], err, logPath)
}

// freePort returns the port if nothing listens there. For 0 it picks one.
func freePort(port int) (int, error) {
	listener, err := net.Listen("tcp", loopback(port).Host)
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// startOn runs a gateway on port, and waits until it answers.
func (f *finder) startOn(
	ctx context.Context, h plugin.Host, command []string, port int, logPath string,
) (*gateway, error) {
	file, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	process, err := h.Start(plugin.Program{
		Argv:   command,
		Dir:    f.dataFolder(),
		Output: logFile{file},
		Shared: true,
		Env:    append(f.userEnviron(), "LORE_LISTEN_HOST=127.0.0.1", "LORE_LISTEN_PORT="+strconv.Itoa(port)),
	})
	if err != nil {
		file.Close()
		return nil, err
	}
	g := &gateway{url: loopback(port), command: command, exited: make(chan struct{})}
	var code int
	go func() {
		defer close(g.exited)
		defer file.Close()
		code, _ = process.Wait(context.Background()) // It fails only with its context.
		process.Stop()
	}()
	for !f.healthy(ctx, g.url) {
		select {
		case <-g.exited:
			return nil, fmt.Errorf("it exited with code %d", code)
		case <-ctx.Done():
			process.Stop()
			return nil, context.Cause(ctx)
		case <-time.After(startPoll):
		}
	}
	return g, nil
}

// A logFile stays within maxLogBytes. A full disk does not fail its writer.
type logFile struct{ file *os.File }

func (l logFile) Write(b []byte) (int, error) {
	if info, err := l.file.Stat(); err == nil && info.Size()+int64(len(b)) > maxLogBytes {
		_ = l.file.Truncate(0)
	}
	_, _ = l.file.Write(b)
	return len(b), nil
}
