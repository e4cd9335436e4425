package config

import (
	"path/filepath"

	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/workspace"
)

// maxDiskBytes is the most that users.disk may be.
const maxDiskBytes = 1 << 50

// users reads what holds for a user unless an admin has set otherwise.
func (r *reader) users(n *node) users.Defaults {
	d := users.Defaults{Limits: users.Limits{Running: 32}}
	budget := r.object(n.get("budget"))
	d.Day = r.budget(r.object(budget.get("day")))
	d.Month = r.budget(r.object(budget.get("month")))
	r.count(n.get("running"), &d.Running, 0)
	var disk int
	r.size(n.get("disk"), &disk, 0, maxDiskBytes)
	d.DiskBytes = int64(disk)
	if hostKeys := n.get("host_keys"); hostKeys != nil {
		d.HostKeys = new(bool)
		r.boolean(hostKeys, d.HostKeys)
	}
	for _, item := range r.list(n.get("directories")) {
		path := r.expandHome(item, r.strictText(item))
		if !filepath.IsAbs(path) {
			r.fail(item, `must be an absolute path, or start with "~/"`)
		}
		real, _ := workspace.Trace(path) // A link that is made later grants nothing.
		d.Directories = append(d.Directories, real)
	}
	return d
}
