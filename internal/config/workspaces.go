package config

import (
	"time"

	"github.com/troupe/troupe/internal/workspace/mirror"
)

// Workspaces holds the settings of managed workspaces.
type Workspaces struct {
	// Repositories lists what may be cloned. Nil allows anything, and an empty list nothing.
	Repositories []string
	// Setup is the shell command that prepares a checkout, unless its request names another.
	Setup        string
	SetupTimeout time.Duration
	// Idle is how long an unused workspace stays on disk. 0 means for ever.
	Idle time.Duration
	// Store, if set, takes large checkpoints in place of the journal.
	Store *Bucket
	// ShareCredentials lets commands use the host's credentials for git, as in a plain directory.
	ShareCredentials bool
}

func (r *reader) workspaces(n *node) Workspaces {
	w := Workspaces{SetupTimeout: 15 * time.Minute, Idle: time.Hour}
	repositories := n.get("repositories")
	if repositories != nil {
		w.Repositories = []string{}
	}
	for _, item := range r.list(repositories) {
		pattern := r.expandHome(item, r.strictText(item))
		if err := mirror.CheckAllowed(pattern); err != nil {
			r.fail(item, "%v", err)
		}
		w.Repositories = append(w.Repositories, pattern)
	}
	if setup := n.get("setup"); setup != nil {
		w.Setup = r.strictText(setup)
	}
	r.duration(n.get("setup_timeout"), &w.SetupTimeout, time.Millisecond)
	r.timeout(n.get("idle"), &w.Idle)
	r.boolean(n.get("share_credentials"), &w.ShareCredentials)
	w.Store = r.bucket(r.object(n.get("store")))
	return w
}
