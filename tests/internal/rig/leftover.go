package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// NeedLinux skips a test that reads /proc.
func NeedLinux(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("this test looks at processes through Linux's /proc")
	}
}

// Processes returns the command lines of the live processes that descend from
// the site's programs, by pid. It knows them by their HOME, and so does not rely
// on anything that the host uses to find them.
func (s *Site) Processes() map[int]string {
	found := map[int]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// A zombie has no environment.
		environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if slices.ContainsFunc(strings.Split(string(environ), "\x00"), s.isOwnHome) {
			line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			found[pid] = strings.TrimSpace(strings.ReplaceAll(string(line), "\x00", " "))
		}
	}
	return found
}

// AwaitNoProcesses ends the test unless every process of the site ends.
func (s *Site) AwaitNoProcesses() {
	s.t.Helper()
	if !Eventually(func() bool { return len(s.Processes()) == 0 }) {
		s.t.Fatalf("processes are left over: %v", s.Processes())
	}
}

// killLeftovers fails a test that has left processes, and kills them. Unless the test has
// failed already it first waits for the keeper, which also has cgroups to remove.
func (s *Site) killLeftovers() {
	if !s.t.Failed() && !Eventually(func() bool { return len(s.Processes()) == 0 }) {
		s.t.Errorf("processes outlived the test: %v", s.Processes())
	}
	for pid := range s.Processes() {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// Descriptors counts the host's open files by kind, or by name for real files.
func (h *Host) Descriptors() map[string]int {
	kinds := map[string]int{}
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", h.PID()))
	for _, link := range links {
		target, err := os.Readlink(link)
		if err != nil {
			continue
		}
		if kind, _, ok := strings.Cut(target, ":["); ok && kind != "anon_inode" {
			target = kind
		}
		kinds[target]++
	}
	return kinds
}

// Goroutines ends the host with SIGQUIT, and counts the blocked goroutines of
// its dump by the function that started them. The runtime's own are left out.
func (h *Host) Goroutines() map[string]int {
	h.t.Helper()
	h.Signal(syscall.SIGQUIT)
	h.Wait()
	creators := map[string]int{}
	for stack := range strings.SplitSeq(h.Stderr(), "\n\n") {
		_, creator, ok := strings.Cut(stack, "\ncreated by ")
		if ok && !strings.HasPrefix(creator, "runtime.") && !strings.Contains(stack, "[runnable") {
			creators[strings.Fields(creator)[0]]++
		}
	}
	if len(creators) == 0 {
		h.t.Fatal("the host dumped no goroutines")
	}
	return creators
}

// isOwnHome reports whether a variable names the site's home, or that of one of its sandboxes.
func (s *Site) isOwnHome(variable string) bool {
	return strings.HasPrefix(variable+"/", "HOME="+s.Home+"/")
}
