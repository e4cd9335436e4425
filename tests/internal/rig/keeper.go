package rig

import (
	"os"
	"syscall"
)

// ServeInheriting is [Site.Serve] for one node that inherits these files, from descriptor 3 on.
func (s *Site) ServeInheriting(files ...*os.File) *Host {
	s.t.Helper()
	cmd := s.Command(binary, "serve", "--port=0")
	cmd.ExtraFiles = files
	return s.awaitHost(s.Start(cmd))
}

// Keepers returns the pids of the site's keepers.
func (s *Site) Keepers() (pids []int) {
	for pid, line := range s.Processes() {
		if line == "troupe-keeper" {
			pids = append(pids, pid)
		}
	}
	return pids
}

// EndKeepers tells the site's keepers not to wait for another host.
func (s *Site) EndKeepers() {
	for _, pid := range s.Keepers() {
		_ = syscall.Kill(pid, syscall.SIGTERM) // It may have gone.
	}
}
