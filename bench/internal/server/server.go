// Package server runs Troupe or OpenCode as a child process, and measures it from
// outside.
//
// The child gets a scratch home and none of the user's config or keys. Callers
// Stop or Kill every Process that they start.
package server

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	readyPrefix = "server listening on "
	// stopTimeout is above Troupe's own time to drain.
	stopTimeout = 30 * time.Second
	// logTail is how much of its stderr explains a server's death.
	logTail = 2 << 10
)

// Spec says what to start. Starting it again finds the same data.
type Spec struct {
	// OpenCode is the path of its binary. Empty means this executable, as Troupe.
	OpenCode string
	// Dir holds the server's home, config, data and log.
	Dir    string
	Config map[string]any
	// SyncDelay is added to each of Troupe's syncs.
	SyncDelay time.Duration

	node node
}

// Data returns the folder in which the server stores sessions.
func (s Spec) Data() string { return filepath.Join(s.Dir, "data") }

// Process is a server that is ready.
type Process struct {
	URL, Password string
	Started       time.Time
	// Probe is nil for OpenCode.
	Probe *Probe

	node   node
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start returns once the server has printed its address.
func Start(ctx context.Context, s Spec) (*Process, error) {
	p := &Process{
		Password: cmp.Or(s.node.secret, rand.Text()),
		node:     s.node,
		log:      filepath.Join(s.Dir, "stderr.log"),
		exited:   make(chan struct{}),
	}
	if err := p.prepare(s); err != nil {
		return nil, err
	}
	log, err := os.Create(p.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.cmd.Stderr = log
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if s.OpenCode == "" {
		var theirs *os.File
		if p.Probe, theirs, err = newProbe(); err != nil {
			return nil, err
		}
		defer theirs.Close()
		p.cmd.ExtraFiles = []*os.File{theirs}
	}
	p.Started = time.Now()
	if err := p.cmd.Start(); err != nil {
		p.Probe.close()
		return nil, err
	}
	ready := make(chan string, 1)
	go findAddress(stdout, ready)
	go func() {
		_ = p.cmd.Wait() // Died reads the state.
		p.Probe.close()
		close(p.exited)
	}()
	select {
	case p.URL = <-ready:
		return p, nil
	case <-p.exited:
		return nil, p.Died()
	case <-ctx.Done():
		p.Kill()
		return nil, fmt.Errorf("the server did not print its address: %w", context.Cause(ctx))
	}
}

// prepare writes the config where OpenCode looks for it, and makes the command.
func (p *Process) prepare(s Spec) error {
	home := filepath.Join(s.Dir, "home")
	tmp := filepath.Join(s.Dir, "tmp")
	config := filepath.Join(home, ".config", "opencode", "opencode.json")
	text, err := json.Marshal(s.Config)
	if err != nil {
		return err
	}
	for _, dir := range []string{filepath.Dir(config), tmp} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	if err := os.WriteFile(config, text, 0o600); err != nil {
		return err
	}
	env := []string{"HOME=" + home, "TMPDIR=" + tmp, "OPENCODE_PASSWORD=" + p.Password}
	for _, name := range []string{"PATH", "GOGC", "GOMEMLIMIT", "GOMAXPROCS"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	if s.OpenCode != "" {
		p.cmd = exec.Command(s.OpenCode, "serve", "--hostname", "127.0.0.1", "--port", "0")
		env = append(env, "XDG_DATA_HOME="+s.Data(), "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_AUTOUPDATE=1")
	} else {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		p.cmd = exec.Command(self, "bench", "serve", "--sync-delay", s.SyncDelay.String(),
			"--port", "0", "--config", config, "--data", s.Data())
	}
	if s.node.addr != "" {
		p.cmd.Args = append(p.cmd.Args, "--cluster-addr", s.node.addr, "--peers", s.node.peers)
		env = append(env, "TROUPE_CLUSTER_SECRET="+s.node.secret)
	}
	p.cmd.Env = env
	p.cmd.Dir = home
	// A process group of its own keeps the terminal's Ctrl-C from the server.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return nil
}

func findAddress(stdout io.Reader, ready chan<- string) {
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if url, ok := strings.CutPrefix(lines.Text(), readyPrefix); ok {
			ready <- strings.TrimSpace(url)
			break
		}
	}
	_, _ = io.Copy(io.Discard, stdout) // A full pipe would block the server.
}

// Died returns nil while the server runs, and after that how it ended.
func (p *Process) Died() error {
	select {
	case <-p.exited:
	default:
		return nil
	}
	log, _ := os.ReadFile(p.log) // The exit status alone will do.
	return fmt.Errorf("the server ended (%v): %s", p.cmd.ProcessState, log[max(0, len(log)-logTail):])
}

// Kill ends the server as kill -9 does, and waits for that.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop asks the server to shut down, and kills one that does not.
func (p *Process) Stop(ctx context.Context) error {
	defer p.Kill()
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(stopTimeout):
		return fmt.Errorf("the server did not stop in %v", stopTimeout)
	}
}

// Signal signals the server's process group, and does not wait.
func (p *Process) Signal(sig syscall.Signal) {
	select {
	case <-p.exited: // Its pid may have been reused.
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, sig) // It fails only if all have gone.
	}
}
