package wiring

import (
	"context"
	"maps"
	"slices"

	"github.com/troupe/troupe/actors/internal/usage"
	"github.com/troupe/troupe/actors/internal/usage/disk"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/users"
)

// buildUsage builds what counts users' spending, and holds them to their limits.
func (p *Parts) buildUsage() {
	p.Quotas = disk.New(disk.Options{
		Limit:    func(user string) int64 { return p.limitsOf(user).DiskBytes },
		Holdings: p.holdings,
		Records:  p.Records,
		Address:  p.Cluster.Membership.Address(),
		Others:   p.Cluster.Peers.Others,
		Changed:  p.sweepNow.Raise,
		Open:     p.UntilClose,
		Log:      p.Log,
	})
	p.Meter = usage.New(usage.Options{
		Usage:      p.Store.Usage(),
		DayBudget:  p.Store.DayBudget(),
		DefaultDay: p.Config.Budgets.Day,
		Budgets: func(user string) (day, month session.Budget) {
			limits := p.limitsOf(user)
			return limits.Day, limits.Month
		},
		Disks:   p.Quotas,
		CatchUp: p.Cluster.Journal.CatchUp,
		Nodes:   func() int { return 1 + len(p.Cluster.Peers.Others()) },
		Sweep:   p.sweepNow.Raise,
		Clock:   p.Clock,
	})
}

// limitsOf gives none for a user whose rights cannot be told. Such a user's steps are refused.
func (p *Parts) limitsOf(user string) users.Limits {
	rights, _ := p.Users.Rights(user)
	return rights.Limits
}

func (p *Parts) lacksAdminRole(user string) bool {
	rights, _ := p.Users.Rights(user) // One who cannot be found is no admin.
	return !rights.Admin
}

// holdings lists all that counts against a user's limit on disk.
func (p *Parts) holdings(user string) (h disk.Holdings, err error) {
	var groups []string
	directories := map[string]bool{}
	err = p.Store.Sizes(user, func(id, directory string, bytes int64) {
		groups = append(groups, id)
		directories[p.Offer.Checkouts.Local(directory)] = true
		h.Outputs = append(h.Outputs, p.Outputs.Folder(id).Path())
		h.SessionBytes += bytes
	})
	if err != nil {
		return h, err
	}
	workspaces, err := p.Workspaces.Holdings(user)
	for _, w := range workspaces {
		groups = append(groups, w.ID)
		h.Checkouts = append(h.Checkouts, w.Folders...)
		h.CheckpointBytes += w.CheckpointBytes
	}
	h.Homes = p.Offer.Sandboxes.For(user).PrivateFolders(groups, slices.Collect(maps.Keys(directories)))
	return h, err
}

// followLimits lets paused work go on when a user's limits change, until ctx ends.
func (p *Parts) followLimits(ctx context.Context) {
	changed, stop := p.Users.Watch()
	defer stop()
	for {
		select {
		case <-changed:
			p.Quotas.LimitsChanged()
			p.Meter.Changed()
		case <-ctx.Done():
			return
		}
	}
}

// rereadUsage has the spending read again whenever this node has been cut off, since the log
// may have dropped commits of deleted sessions meanwhile.
func (p *Parts) rereadUsage(ctx context.Context) {
	p.Cluster.Membership.OnJoin(ctx, func() bool {
		p.Meter.Forget()
		return true
	})
}
