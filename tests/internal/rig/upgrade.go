package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Upgrade sends SIGUSR2, and waits until the next program has started on every node.
func (p *Process) Upgrade() {
	p.t.Helper()
	started := func() int { return strings.Count(p.stderr.String(), `"msg":"upgraded"`) }
	before := started()
	Must(p.t, p.cmd.Process.Signal(syscall.SIGUSR2))
	Until(p.t, "the host has upgraded", func() bool { return started() > before || p.Ended() })
	if p.Ended() {
		p.t.Fatal("the host has ended in its upgrade")
	}
	for _, peer := range p.peers {
		peer.Upgrade()
	}
}

// AwaitLog waits until the process has written text to stderr.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	Until(p.t, "the log has "+text, func() bool { return strings.Contains(p.Stderr(), text) })
}

// Link makes a path in the site's home a symbolic link to target, in one step, and returns it.
func (s *Site) Link(name, target string) string {
	s.t.Helper()
	path := filepath.Join(s.Home, name)
	Must(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(s.t, os.Symlink(target, path+".new"))
	Must(s.t, os.Rename(path+".new", path))
	return path
}

// Script replaces a path in the site's home with a shell script, in one step. The script
// finds the troupe under test in $troupe.
func (s *Site) Script(name, text string) {
	s.t.Helper()
	path := filepath.Join(s.Home, name)
	// A child writes it. Had this process the file open, a fork could keep it from being run.
	const write = `printf %s "$1" > "$0.new" && chmod +x "$0.new" && mv "$0.new" "$0"`
	text = fmt.Sprintf("#!/bin/sh\ntroupe='%s'\n%s\n", binary, text)
	s.Start(s.Command("sh", "-c", write, path, text)).Exits(0)
}

// ServeBy is [Site.Serve] for one node that a shell command starts.
func (s *Site) ServeBy(command string) *Host {
	s.t.Helper()
	return s.awaitHost(s.Start(s.Command("sh", "-c", command)))
}

// SaveConfig writes [Site.Config] now, for a host that is running.
func (s *Site) SaveConfig() {
	s.t.Helper()
	s.writeConfig()
}
