package confine

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// checkout returns this node's path of a managed workspace.
func (r *Resolver) checkout(id string) string {
	return workspace.Checkouts{DataDir: r.options.DataDir}.Root(id)
}

// managed returns the policy of a group in a managed workspace, at any level. Without a group it
// has no private folders.
func (r *Resolver) managed(id, group string, at workspace.Location) (*policy.Policy, error) {
	if at.Root != r.checkout(id) {
		return nil, fmt.Errorf("%s is not where this host keeps the workspace %s", at.Root, id)
	}
	key := cacheKey{member: r.Member(), group: group, root: at.Root, directory: at.Directory}
	host := r.Host()
	r.mu.Lock()
	known := r.cache[key]
	r.mu.Unlock()
	if known.host == host && time.Since(known.built) < hostFreshFor {
		return known.policy, nil
	}
	p := r.withCheckout(host, id)
	// A checkout that is still being made borrows nothing yet.
	complete := len(p.Read) > 0
	if r.Level() == policy.Workspace {
		var err error
		if p, err = r.build(p, group, at); err != nil {
			return nil, err
		}
	} else if group != "" {
		p.Write = append(p.Write, r.home(group))
	}
	if r.member == nil && !r.options.Config.Workspaces.ShareCredentials { // A member's are withheld already.
		r.withholdCredentials(p, r.home(group))
	}
	if complete {
		r.remember(key, cached{policy: p, host: host, built: time.Now()})
	}
	return p, nil
}

// Clients returns what the API's file routes may read at a location.
func (r *Resolver) Clients(at workspace.Location) *policy.Policy {
	if id := workspace.ManagedID(at.Root); id != "" {
		return r.withCheckout(r.Host(), id)
	}
	return r.Host()
}

// withCheckout returns a copy of the host's policy that opens a managed workspace.
func (r *Resolver) withCheckout(host *policy.Policy, id string) *policy.Policy {
	p := *host
	p.Checkout = realPath(r.checkout(id))
	p.Write = append(slices.Clip(p.Write), p.Checkout)
	p.Read = realPaths(r.options.Borrowed(id))
	if r.options.Origin != nil {
		p.Frozen = sorted(slices.Concat(p.Frozen, originFiles(r.options.Origin(id))))
	}
	return &p
}

// originFiles returns what the host's push would run or obey in a repository on this machine.
func originFiles(origin string) []string {
	if origin == "" {
		return nil
	}
	if _, shared := workspace.GitDirs(origin); shared != "" {
		origin = shared
	}
	return realPaths(joinEach(origin, []string{"hooks", "config"}))
}

// addLinks adds the links on the way to the data folder, which a root of the sandbox's own needs.
func addLinks(p *policy.Policy, root string) {
	for _, link := range routeOf(filepath.Dir(root)).links {
		p.Links[link] = realPath(link)
	}
}
