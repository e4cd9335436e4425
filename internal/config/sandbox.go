package config

import (
	"path/filepath"
	"runtime"
	"strings"

	"github.com/troupe/troupe/internal/exec/limits"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/proxy"
)

const (
	// minCommandMemory catches a size that was meant in MiB and lacks its unit.
	minCommandMemory = 8 << 20
	maxCommandMemory = 1 << 50
	// maxProcesses is the most that Linux can count.
	maxProcesses = 1 << 22
)

// Sandbox says how far sessions are confined. The lists apply at the level "workspace".
type Sandbox struct {
	Level policy.Level
	// Read and Write are absolute and clean, but may hold symbolic links.
	Read, Write []string
	// Network holds entries that [proxy.Parse] accepts.
	Network []string
	// Limits apply at every level.
	Limits limits.Limits
}

// defaultLevel is "off" where there is no sandbox to be had.
func defaultLevel() policy.Level {
	if runtime.GOOS == "linux" {
		return policy.Host
	}
	return policy.Off
}

func (r *reader) sandbox(n *node, hasUsers bool) Sandbox {
	level := string(defaultLevel())
	r.choice(n.get("level"), &level, string(policy.Host), string(policy.Workspace), string(policy.Off))
	s := Sandbox{
		Level: policy.Level(level),
		Read:  r.sandboxPaths(n.get("read")),
		Write: r.sandboxPaths(n.get("write")),
	}
	r.size(n.get("memory"), &s.Limits.Memory, minCommandMemory, maxCommandMemory)
	r.size(n.get("total_memory"), &s.Limits.TotalMemory, minCommandMemory, maxCommandMemory)
	r.countTo(n.get("processes"), &s.Limits.Processes, 1, maxProcesses)
	r.countTo(n.get("total_processes"), &s.Limits.TotalProcesses, 1, maxProcesses)
	for _, item := range r.list(n.get("network")) {
		host := strings.ToLower(r.strictText(item))
		if _, err := proxy.Parse(host); err != nil {
			r.fail(item, "%v", err)
		}
		s.Network = append(s.Network, host)
	}
	for _, key := range []string{"read", "write", "network"} {
		list := n.get(key)
		switch {
		case list == nil || len(list.children) == 0 || s.Level == policy.Workspace:
		case hasUsers && key != "write":
			// Members are at that level, whatever the host's is.
		case n.get("level") == nil:
			// Whoever lists what is allowed expects the rest to be refused.
			r.fail(list, `applies only at the level "workspace"; set sandbox.level`)
		case key == "write":
			r.warn(list, `ignored: it applies only at the level "workspace"`)
		default:
			r.warn(list, `ignored for admins: it applies only at the level "workspace"`)
		}
	}
	return s
}

func (r *reader) sandboxPaths(n *node) []string {
	var paths []string
	for _, item := range r.list(n) {
		path := r.expandHome(item, r.strictText(item))
		switch {
		case !filepath.IsAbs(path) || strings.ContainsRune(path, 0):
			r.fail(item, "must be an absolute path, or start with ~/")
		case strings.Contains(path, "*"):
			r.fail(item, "must name a file or a folder, not a glob; a folder covers all that is in it")
		}
		paths = append(paths, filepath.Clean(path))
	}
	return paths
}
