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
	// maxFallbacks is the most fallback models that one provider may list.
	maxFallbacks = 8
)

// Budgets are the default spending limits. There are none unless the config sets them.
type Budgets struct {
	Session session.Budget // a root session, with its descendants
	Day     session.Budget // the whole host, for a day
}

// Sharing says how sessions share a provider.
type Sharing struct {
	Concurrency int                // model calls at a time; 0 means no limit
	Fallbacks   []session.ModelRef // tried in order when one of its models fails
}

func (r *reader) budgets(n *node) Budgets {
	return Budgets{
		Session: r.budget(r.object(n.get("session"))),
		Day:     r.budget(r.object(n.get("day"))),
	}
}

func (r *reader) budget(n *node) session.Budget {
	var workTime time.Duration
	r.timeout(n.get("time"), &workTime)
	return session.Budget{
		Cost:   r.amount(n.get("cost"), false),
		TimeMs: workTime.Milliseconds(),
		Tokens: int64(r.amount(n.get("tokens"), true)),
		Steps:  int64(r.amount(n.get("steps"), true)),
	}
}

// amount reads one limit of a budget, or 0 if it is not set. whole forbids fractions.
func (r *reader) amount(n *node, whole bool) float64 {
	if n == nil {
		return 0
	}
	v := parseQuantity(r.scalar(n), noUnits)
	switch {
	case !within[int64](v, 0, maxBudget):
		r.fail(n, "must be a number from 0, which is no limit, to %d", int64(maxBudget))
	case whole && v != math.Trunc(v):
		r.fail(n, "must be a whole number")
	default:
		return v
	}
	return 0
}

// sharing reads each provider's concurrency and fallbacks. It omits providers that set neither.
func (r *reader) sharing(providers *node, reg *registry) (all map[string]Sharing) {
	for _, p := range r.members(providers) {
		var s Sharing
		r.count(r.object(p).get("concurrency"), &s.Concurrency, 0)
		for _, item := range r.list(r.object(p).get("fallback")) {
			if item.is(kindString) && r.expand(item).unset != "" {
				r.warn(item, "skipped: its variable is not set")
				continue
			}
			ref := r.modelRef(item)
			switch {
			case slices.Contains(s.Fallbacks, ref):
				r.fail(item, "is in the list twice")
			case len(s.Fallbacks) == maxFallbacks:
				r.fail(item, "is one too many: a provider has at most %d fallbacks", maxFallbacks)
			default:
				if err := reg.check(ref); err != nil {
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
