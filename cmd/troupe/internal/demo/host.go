package demo

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/troupe/troupe/client"
)

const (
	// grace is how long a cancelled tool has between TERM and KILL.
	grace = 700 * time.Millisecond
	// stopTimeout is how long the host may take to stop before it is killed.
	stopTimeout = 15 * time.Second
)

const configFormat = `{
	"model": "demo/scripted",
	"providers": {"demo": {"settings": {"baseURL": %q}}},
	"shell": "/bin/sh",
	"lifecycle": {"grace": %d, "drain": 0}
}`

// host is a "troupe serve" in a process of its own, so that it can be killed.
type host struct {
	*client.Client
	executable, root, password string
	// name names its data folder and its log. Only a cluster's node has address, args and env.
	name, address string
	args, env     []string

	url string
	cmd *exec.Cmd
}

func newHost(executable, root, modelURL string) (*host, error) {
	h := &host{executable: executable, root: root, name: "data", password: rand.Text()}
	config := fmt.Appendf(nil, configFormat, modelURL, grace.Milliseconds())
	return h, os.WriteFile(h.path("troupe.json"), config, 0o600)
}

func (h *host) path(name string) string { return filepath.Join(h.root, name) }
func (h *host) pid() int                { return h.cmd.Process.Pid }

func (h *host) start(ctx context.Context) error {
	log, err := os.Create(h.path(h.name + ".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(h.executable, "serve", "--port=0", "--log-level=warn",
		"--data", h.path(h.name), "--config", h.path("troupe.json"))
	cmd.Args = append(cmd.Args, h.args...)
	cmd.Dir = h.root
	cmd.Stderr = log
	cmd.SysProcAttr = hostAttributes()
	// Leave out the user's keys, config and proxies.
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.root, "TROUPE_PASSWORD=" + h.password}, h.env...)
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the host: %w", err)
	}
	h.cmd = cmd
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()

	line, _ := bufio.NewReader(stdout).ReadString('\n')
	url, ready := strings.CutPrefix(strings.TrimSpace(line), "server listening on ")
	if !ready {
		logged, _ := os.ReadFile(log.Name())
		return fmt.Errorf("the host did not start: %s", strings.TrimSpace(string(logged)))
	}
	h.url = url
	h.Client, err = client.New(client.Options{URLs: []string{url}, Password: h.password})
	return err
}

// end signals the host, waits for it, and reports whether the signal killed it.
func (h *host) end(signal syscall.Signal) (killed bool) {
	cmd := h.cmd
	h.cmd = nil
	_ = cmd.Process.Signal(signal) // It may have gone already.
	defer time.AfterFunc(stopTimeout, func() { _ = cmd.Process.Kill() }).Stop()
	if h.Client != nil {
		_ = h.Close(context.Background()) // It has no turn to interrupt.
	}
	_ = cmd.Wait()
	status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus)
	return ok && status.Signaled() && status.Signal() == signal
}

func (h *host) stop() {
	if h.cmd != nil {
		h.end(syscall.SIGTERM)
	}
}
