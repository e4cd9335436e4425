// Freeze checks the client's recovery against a real server on the real clock,
// which takes some minutes:
//
//	go run ./tests/freeze PATH-OF-TROUPE-OR-OPENCODE
//
// Two turns run real shell tools. The server is stopped for 65 s, and from then on
// every reply comes 8 s late. Both turns must complete on the same process, with two
// prompts sent. Then two more turns must fail when the process is killed.
//
// The server gets a scratch home and a scripted model on loopback.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/scripted"
)

const (
	frozen = 65 * time.Second
	late   = 8 * time.Second
	// tight is Troupe's timeout for the tool and the model's stream. The freeze is
	// longer, and must not count.
	tight   = 30 * time.Second
	timeout = 10 * time.Minute
)

type object = map[string]any

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: freeze PATH-OF-TROUPE-OR-OPENCODE")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "freeze:", err)
		os.Exit(1)
	}
}

func run(binary string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	binary, err := exec.LookPath(binary)
	if err == nil {
		binary, err = filepath.Abs(binary)
	}
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "troupe-freeze")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)

	t := &trial{began: time.Now(), dir: filepath.Join(home, "work"), thawed: make(chan struct{}), troupe: strings.HasPrefix(filepath.Base(binary), "troupe")}
	model, err := scripted.Serve(t.script)
	if err != nil {
		return err
	}
	defer model.Close()
	config, err := json.Marshal(t.config(model.URL))
	if err = errors.Join(err, os.Mkdir(t.dir, 0o700)); err != nil {
		return err
	}
	server := &client.Server{Binary: binary, Dir: home, Transport: &t.line, Env: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "OPENCODE_CONFIG_CONTENT=" + string(config),
		"OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_AUTOUPDATE=1",
	}}
	defer server.Stop()
	if t.client, err = server.Borrow(ctx); err != nil {
		return err
	}
	defer t.client.Close(ctx)
	info, err := t.client.Info(ctx)
	if err != nil {
		return err
	}
	t.pid = info.PID
	t.say("%s serves the API %s as pid %d", filepath.Base(binary), info.Version, t.pid)
	if err := t.freeze(ctx); err != nil {
		return err
	}
	if err := t.kill(ctx); err != nil || !t.failed {
		return err
	}
	return errors.New("a claim was false")
}

func (t *trial) config(modelURL string) object {
	settings := object{"baseURL": modelURL, "apiKey": "none"}
	if t.troupe {
		settings["chunkTimeout"], settings["timeout"] = tight.Milliseconds(), tight.Milliseconds()
	}
	return object{"model": "test/m", "providers": object{"test": object{
		"package": "@opencode/ai/providers/openai-compatible", "settings": settings, "models": object{"m": object{}},
	}}}
}
