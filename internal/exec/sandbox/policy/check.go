package policy

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// A Reason is why a policy refuses a path.
type Reason int

const (
	// IsHidden is for a path in [Policy.Hidden].
	IsHidden Reason = iota + 1
	// IsFrozen is for a change to a path in [Policy.Frozen].
	IsFrozen
	// IsProcess is for what /proc shows of a process's memory, environment and open files.
	IsProcess
	// NotReadable and NotWritable are for a path that the level Workspace does not list.
	NotReadable
	NotWritable
)

// A Denial says what a policy has refused, and which config key allows it. It is written for
// the model and the person alike, and matches [fs.ErrPermission].
type Denial struct {
	Path   string
	Reason Reason
	Level  Level
	// NoCredentials says that the host's credentials for git are among what is hidden.
	NoCredentials bool
	// Member says that the sandbox is a member's, which only sandbox.read widens.
	Member bool
}

func (d *Denial) Error() string {
	const inConfig = "in the host's config"
	switch {
	case d.Member && d.Reason == NotReadable:
		return fmt.Sprintf(`the sandbox does not allow reading %s; an admin can add it to "sandbox.read" %s, for all users`, d.Path, inConfig)
	case d.Member && (d.Reason == NotWritable || d.Reason == IsFrozen):
		return fmt.Sprintf("the sandbox does not allow writing %s, and no setting allows that for a member", d.Path)
	case d.Member:
		return fmt.Sprintf("the sandbox hides %s, and no setting allows it for a member", d.Path)
	case d.Reason == IsHidden && d.NoCredentials:
		return fmt.Sprintf(`the sandbox hides %s, which is part of the host's data folder, config, keys or credentials for git; `+
			`"workspaces.share_credentials" %s allows the credentials, and only "sandbox.level": "off" the rest`, d.Path, inConfig)
	case d.Reason == IsHidden:
		return fmt.Sprintf(`the sandbox hides %s, which is part of the host's data folder, config or keys; `+
			`only "sandbox.level": "off" %s allows it`, d.Path, inConfig)
	case d.Reason == IsProcess:
		return fmt.Sprintf(`the sandbox hides %s, since a process's memory and environment may hold the host's secrets; `+
			`only "sandbox.level": "off" %s allows it`, d.Path, inConfig)
	case d.Reason == IsFrozen && d.Level == Host:
		return fmt.Sprintf(`the sandbox keeps %s read-only, because the host runs or obeys it; `+
			`only "sandbox.level": "off" %s allows a change`, d.Path, inConfig)
	case d.Reason == IsFrozen:
		return fmt.Sprintf(`the sandbox keeps %s read-only, because it is run or obeyed outside the sandbox; `+
			`to allow a change, name it in "sandbox.write" %s`, d.Path, inConfig)
	case d.Reason == NotWritable:
		return fmt.Sprintf(`the sandbox does not allow writing %s; to allow it, add it to "sandbox.write" %s`, d.Path, inConfig)
	}
	return fmt.Sprintf(`the sandbox does not allow reading %s; to allow it, add it to "sandbox.read" %s, `+
		`or to "sandbox.write" to change it too`, d.Path, inConfig)
}

func (d *Denial) Unwrap() error { return fs.ErrPermission }

// Confines reports whether p restricts anything. A nil policy does not.
func (p *Policy) Confines() bool { return p != nil && p.Level != Off && p.Level != "" }

// IsPrivate reports whether path is in one of the group's own parts of the data folder: its
// home, its temporary folder or its checkout.
func (p *Policy) IsPrivate(path string) bool {
	return p != nil && longest(path, p.Home, p.Temp, p.Checkout) >= 0
}

// CheckRead returns a [*Denial] if p does not allow reading path, which is absolute and
// holds no symbolic link. It touches no file.
func (p *Policy) CheckRead(path string) error { return p.check(path, false) }

// CheckWrite is CheckRead for creating, changing or removing path.
func (p *Policy) CheckWrite(path string) error { return p.check(path, true) }

func (p *Policy) check(path string, write bool) error {
	if !p.Confines() {
		return nil
	}
	writable := longest(path, p.Write...)
	writable = max(writable, longest(path, p.Home, p.Temp))
	readable := max(writable, longest(path, p.Read...))
	if p.Level == Host {
		writable, readable = max(writable, 0), max(readable, 0)
	}
	hidden, frozen := longest(path, p.Hidden...), longest(path, p.Frozen...)
	var reason Reason
	switch {
	case hidden >= 0 && (hidden >= readable || write && hidden >= writable):
		reason = IsHidden
	case exposesProcess(path):
		reason = IsProcess
	case write && writable < 0:
		reason = NotWritable
	case write && frozen >= writable:
		reason = IsFrozen
	case readable < 0:
		reason = NotReadable
	default:
		return nil
	}
	return &Denial{Path: path, Reason: reason, Level: p.Level, NoCredentials: len(p.Set) > 0, Member: p.Member}
}

// publicProcessFiles are the entries of /proc/PID that the kernel shows to every user.
var publicProcessFiles = []string{
	"", "task", "status", "stat", "statm", "cmdline", "comm", "cgroup", "cpuset", "limits", "sched", "schedstat",
	"mounts", "mountinfo", "net", "oom_score", "oom_score_adj", "uid_map", "gid_map",
}

// exposesProcess reports whether path is a private entry of a process or a thread. It holds for
// every process, because the host, its keeper and what has started them all know secrets.
func exposesProcess(path string) bool {
	rest, ok := strings.CutPrefix(path, "/proc/")
	if !ok {
		return false
	}
	pid, rest, _ := strings.Cut(rest, "/")
	if strings.Trim(pid, "0123456789") != "" {
		return pid == "kcore"
	}
	if thread, ok := strings.CutPrefix(rest, "task/"); ok {
		return exposesProcess("/proc/" + thread)
	}
	name, _, _ := strings.Cut(rest, "/")
	return !slices.Contains(publicProcessFiles, name)
}

// longest returns the length of the longest of paths that covers path, or -1.
func longest(path string, paths ...string) int {
	n := -1
	for _, p := range paths {
		if Covers(p, path) {
			n = max(n, len(p))
		}
	}
	return n
}

// Covers reports whether path is dir or lies beneath it. Both are absolute and clean.
// An empty dir covers nothing.
func Covers(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}
