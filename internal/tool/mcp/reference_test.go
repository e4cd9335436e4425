//go:build realclients

package mcp

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// referenceServer returns the command of the MCP project's own test server.
func referenceServer(t *testing.T, transport string) []string {
	script := filepath.Join(os.Getenv("TROUPE_NODE_MODULES"), "@modelcontextprotocol/server-everything/dist/index.js")
	if _, err := os.Stat(script); err != nil {
		t.Fatalf("TROUPE_NODE_MODULES must hold @modelcontextprotocol/server-everything: %v", err)
	}
	return []string{"node", script, transport}
}

func TestReferenceServerOverStdio(t *testing.T) {
	f := newFixture(t)
	f.servers["s"] = Config{Command: referenceServer(t, "stdio")}
	useReferenceServer(f)
}

func TestReferenceServerOverHTTP(t *testing.T) {
	f := newFixture(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	_, port, _ := net.SplitHostPort(free.Addr().String())
	argv := referenceServer(t, "streamableHttp")
	server := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	server.Env = []string{"PORT=" + port, "HOME=" + f.dir}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	f.servers["s"] = Config{URL: "http://" + free.Addr().String() + "/mcp"}
	f.until("it listens", func() bool { return f.state("s").Status == Connected })
	useReferenceServer(f)
}

func useReferenceServer(f *fixture) {
	for _, c := range [][3]string{
		{"s_echo", `{"message":"héllo"}`, "héllo"},
		{"s_get-sum", `{"a":2,"b":40}`, "42"},
		{"s_get-structured-content", `{"location":"Chicago"}`, "temperature"},
	} {
		if got := f.text(c[0], c[1]); !strings.Contains(got, c[2]) {
			f.Errorf("%s: %q", c[0], got)
		}
	}
	if result, err := f.call("s_get-tiny-image", `{}`); err != nil || len(result.Files) != 1 {
		f.Errorf("an image: %v, %v", result, err)
	}
	if result, err := f.call("s_get-sum", `{"a":"two"}`); err != nil || result.Failure == nil {
		f.Errorf("bad input: %v, %v", result, err)
	}
	if c := f.pool.Resources(f.Context(), f.scope(), f.servers); len(c.Resources) == 0 || len(c.Templates) == 0 {
		f.Errorf("resources: %v", c)
	}
	slow := f.tool("s_trigger-long-running-operation")
	ctx, cancel := context.WithTimeout(f.Context(), 500*time.Millisecond)
	defer cancel()
	if _, err := slow.Call(ctx, []byte(`{"duration":600,"steps":1}`)); !errors.Is(err, ErrInDoubt) {
		f.Errorf("a cancelled call: %v", err)
	}
	f.text("s_echo", `{"message":"after"}`)
}
