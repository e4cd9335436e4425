package wiring

import "github.com/troupe/troupe/actors/internal/upkeep"

// buildRemovals lists what a removed user may have left running, and all that is kept of them.
func (p *Parts) buildRemovals() {
	sessions := upkeep.UserSessions{Store: p.Store, Reader: p.Read, Sessions: p.Sessions, Wait: p.options.Host.Wait}
	p.Removals = upkeep.Removals{
		Users: p.Users,
		// What starts sessions is stopped before them. Secrets go in any case, as nobody may use them again.
		Stop: []upkeep.UserStep{
			p.Schedules.StopUser,
			p.Tasks.StopUser,
			sessions.Stop,
			p.Vault.EraseUser,
		},
		Erase: []upkeep.UserStep{
			p.Tasks.EraseUser,
			sessions.Erase,
			p.Workspaces.EraseUser,
			p.Approvals.EraseUser,
			p.pluginHost.EraseUser,
			p.Quotas.EraseUser,
		},
		Passive: p.Passive,
		Leader:  p.Cluster.Leader,
		Audit:   p.Audit,
		Clock:   p.Clock,
		Log:     p.Log,
	}
}
