package policy

import (
	"errors"
	"testing"
)

func TestTheLongestPathDecides(t *testing.T) {
	host := &Policy{Level: Host, Hidden: []string{"/data", "/w/key"}, Frozen: []string{"/w/.git/hooks"}}
	confined := *host
	confined.Level = Workspace
	confined.Read = []string{"/usr"}
	confined.Write = []string{"/w", "/w/.git/hooks/own"}
	confined.Home = "/data/home"
	for _, c := range []struct {
		policy      *Policy
		path        string
		read, write Reason
	}{
		{nil, "/data", 0, 0},
		{&Policy{Level: Off, Hidden: host.Hidden}, "/data", 0, 0},
		{host, "/etc/x", 0, 0},
		{host, "/database", 0, 0},
		{host, "/data/x", IsHidden, IsHidden},
		{host, "/w/.git/hooks/x", 0, IsFrozen},
		{host, "/proc/7/environ", IsProcess, IsProcess},
		{host, "/proc/7/task/8/mem", IsProcess, IsProcess},
		{host, "/proc/kcore", IsProcess, IsProcess},
		{host, "/proc/7/task/8/status", 0, 0},
		{host, "/proc/cpuinfo", 0, 0},
		{&confined, "/w/x", 0, 0},
		{&confined, "/w2", NotReadable, NotWritable},
		{&confined, "/usr/x", 0, NotWritable},
		{&confined, "/w/key", IsHidden, IsHidden},
		{&confined, "/w/.git/hooks/x", 0, IsFrozen},
		{&confined, "/w/.git/hooks/own", 0, 0},
		{&confined, "/data/home/x", 0, 0},
		{&confined, "/data/other", IsHidden, IsHidden},
	} {
		read, write := reasonOf(c.policy.CheckRead(c.path)), reasonOf(c.policy.CheckWrite(c.path))
		if read != c.read || write != c.write {
			t.Errorf("%+v, %s: got %v and %v, want %v and %v", c.policy, c.path, read, write, c.read, c.write)
		}
	}
}

func reasonOf(err error) Reason {
	if denial, ok := errors.AsType[*Denial](err); ok {
		return denial.Reason
	}
	return 0
}
