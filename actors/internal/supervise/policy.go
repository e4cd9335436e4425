package supervise

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/internal/config"
)

// PolicyOf returns the part of a config that the lifecycle decides by.
func PolicyOf(cfg *config.Config) lifecycle.Policy {
	limits := cfg.Limits
	return lifecycle.Policy{
		MaxChildren:     limits.Subagents,
		MaxInbox:        min(limits.InboxItems, lifecycle.LargestInbox),
		MaxSteps:        limits.Steps,
		MaxRepeats:      limits.Repeats,
		MaxTree:         lifecycle.Totals{Subagents: limits.TreeSubagents, Steps: limits.TreeSteps, Jobs: limits.TreeJobs},
		MaxAttempts:     cfg.Retry.Attempts,
		MinRetryDelay:   cfg.Retry.MinDelay,
		MaxRetryDelay:   cfg.Retry.MaxDelay,
		MaxAskedDelay:   cfg.Retry.MaxAsked,
		MaxAge:          cfg.Recovery.MaxAge,
		ContinueUnknown: cfg.Recovery.Continue,
		AutoCompact:     cfg.Compaction.Auto,
		Budget:          cfg.Budgets.Session,
	}
}
