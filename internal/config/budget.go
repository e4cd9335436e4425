package config

import (
	"math"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
)

const (
	// maxBudget is the most dollars, tokens or steps that a budget may name.
	maxBudget = 1_000_000_000_000_000
	// maxFallbacks bounds a provider's list of them.
	maxFallbacks = 8
)

// Budgets hold the defaults. They set no limits unless the config does.
type Budgets struct {
	Session session.Budget // a root session, with its descendants
	Day     session.Budget // the whole host, for a day
}

// Sharing says how sessions share a provider.
type Sharing struct {
	Concurrency int                // requests at a time; 0 for any number
	Fallbacks   []session.ModelRef // take over from its models, in order
}

func (r *reader) budgets(n *node) Budgets {
	return Budgets{Session: r.budget(r.object(n.get("session"))), Day: r.budget(r.object(n.get("day")))}
}

func (r *reader) budget(n *node) session.Budget {
	var worked time.Duration
	r.timeout(n.get("time"), &worked)
	return session.Budget{
		Cost: r.amount(n.get("cost"), false), TimeMs: worked.Milliseconds(),
		Tokens: int64(r.amount(n.get("tokens"), true)), Steps: int64(r.amount(n.get("steps"), true)),
	}
}

func (r *reader) amount(n *node, whole bool) float64 {
	if n == nil {
		return 0
	}
	switch v := measure(r.scalar(n), noUnits); {
	case !within[int64](v, 0, maxBudget):
		r.fail(n, "must be a number from 0, which is no limit, to %d", int64(maxBudget))
	case whole && v != math.Trunc(v):
		r.fail(n, "must be a whole number")
	default:
		return v
	}
	return 0
}

func (r *reader) sharing(providers *node, g *registry) (all map[string]Sharing) {
	for _, p := range r.members(providers) {
		var s Sharing
		r.count(r.object(p).get("concurrency"), &s.Concurrency, 0)
		for _, item := range r.list(r.object(p).get("fallback")) {
			if item.is(kindString) && r.expand(item).unset != "" {
				r.warn(item, "skipped: its variable is not set")
				continue
			}
			switch ref := r.modelRef(item); {
			case slices.Contains(s.Fallbacks, ref):
				r.fail(item, "is in the list twice")
			case len(s.Fallbacks) == maxFallbacks:
				r.fail(item, "is one too many: a provider has at most %d fallbacks", maxFallbacks)
			default:
				if err := g.check(ref); err != nil {
					r.warn(item, "skipped while it cannot be used: %v", err)
				}
				s.Fallbacks = append(s.Fallbacks, ref)
			}
		}
		if s.Concurrency == 0 && s.Fallbacks == nil {
			continue
		}
		if all == nil {
			all = map[string]Sharing{}
		}
		all[p.key] = s
	}
	return all
}
