package session

// Spend is what work has used.
type Spend struct {
	// Cost is in US dollars.
	Cost float64 `json:"cost,omitempty"`
	// Tokens counts those of every kind, cached ones too.
	Tokens int64 `json:"tokens,omitempty"`
	// Steps counts the replies and summaries that models have given.
	Steps int64 `json:"steps,omitempty"`
	// TimeMs is how long models and tools have worked.
	TimeMs int64 `json:"timeMs,omitempty"`
}

// Plus returns the sum of s and t.
func (s Spend) Plus(t Spend) Spend {
	return Spend{
		Cost:   s.Cost + t.Cost,
		Tokens: s.Tokens + t.Tokens,
		Steps:  s.Steps + t.Steps,
		TimeMs: s.TimeMs + t.TimeMs,
	}
}

// Minus returns s less t.
func (s Spend) Minus(t Spend) Spend {
	return s.Plus(Spend{Cost: -t.Cost, Tokens: -t.Tokens, Steps: -t.Steps, TimeMs: -t.TimeMs})
}

// Budget limits a [Spend]. A field that is zero sets no limit.
type Budget Spend

// Within returns b with the limits of outer wherever those are lower, or b has none.
func (b Budget) Within(outer Budget) Budget {
	return Budget{
		Cost:   lower(b.Cost, outer.Cost),
		Tokens: lower(b.Tokens, outer.Tokens),
		Steps:  lower(b.Steps, outer.Steps),
		TimeMs: lower(b.TimeMs, outer.TimeMs),
	}
}

func lower[T int64 | float64](a, b T) T {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// Limit names one of a budget's limits.
type Limit string

// The limits of a budget.
const (
	CostLimit  Limit = "cost"
	TokenLimit Limit = "tokens"
	StepLimit  Limit = "steps"
	TimeLimit  Limit = "time"
	// DamageLimit pauses work whose budget cannot be read.
	DamageLimit Limit = "damage"
	// DiskLimit pauses the work of a user who is past their limit on disk.
	DiskLimit Limit = "disk"
)

// Account is a budget and what has been spent of it: by Session with all its
// descendants, by the tasks of Batch, by User on Day or in Month, or by the whole host
// on Day. Those are in UTC, such as "2006-01-02" and "2006-01".
type Account struct {
	Session string `json:"session,omitempty"`
	Batch   string `json:"batch,omitempty"`
	User    string `json:"user,omitempty"`
	Day     string `json:"day,omitempty"`
	Month   string `json:"month,omitempty"`
	Budget  Budget `json:"budget"`
	Spent   Spend  `json:"spent"`
}

// Reached returns the first limit that leaves no room for another step, or "".
func (a Account) Reached() Limit {
	const rounding = 1e-9 // Ten times $0.10 must reach $1.
	b := a.Budget
	s := a.Spent
	switch {
	case b.Cost > 0 && s.Cost >= b.Cost*(1-rounding):
		return CostLimit
	case b.Tokens > 0 && s.Tokens >= b.Tokens:
		return TokenLimit
	case b.Steps > 0 && s.Steps >= b.Steps:
		return StepLimit
	case b.TimeMs > 0 && s.TimeMs >= b.TimeMs:
		return TimeLimit
	}
	return ""
}

// BudgetSet gives the session a budget of its own. A nil Budget returns to the host's default.
type BudgetSet struct {
	Budget *Budget `json:"budget,omitempty"`
	// Capped says that a member has set it, so the limits of the host's default hold too.
	Capped bool `json:"capped,omitempty"`
}

// Metered says that a budget may cover the session. From here on, its spend is
// journaled as [Charged].
type Metered struct{}

// Wasted records a model call that was paid for and is not used: one that failed
// half-way, or was interrupted.
type Wasted struct {
	Usage Usage `json:"usage"`
	// Model is set if the call was not the open step's.
	Model ModelRef `json:"model,omitzero"`
	// Total is the session's usage, this call included.
	Total Usage `json:"total"`
}

// Charged is what the session itself has spent since its last charge. It is added to the
// account of each ancestor and of its batch. The ID keeps it from being added twice.
type Charged struct {
	ID    string `json:"id"`
	Spend Spend  `json:"spend"`
	// Day is set only in format 1, which also billed the host's day.
	Day string `json:"day,omitempty"`
	// Erased is all of the session's usage, in the charge that it sends just before it is erased.
	Erased Usage `json:"erased,omitzero"`
}

// ChildCharged adds a descendant's charge to the session's account.
type ChildCharged struct {
	ID      string `json:"id"`
	Session string `json:"session"`
	Spend   Spend  `json:"spend"`
	Erased  Usage  `json:"erased,omitzero"`
}

// Billed says that these charges have reached the session's ancestors and its batch.
type Billed struct {
	Charges []string `json:"charges"`
}

// Paused keeps the next step from starting, because an account has reached a
// limit or cannot count the step's cost. It lasts until [Unpaused], another Paused
// or the execution's end.
type Paused struct {
	Limit Limit `json:"limit"`
	// Unpriced is set if the account limits cost, and this model has no price.
	Unpriced ModelRef `json:"unpriced,omitzero"`
	// Disk is set for [DiskLimit].
	Disk Disk `json:"disk,omitzero"`
	Account
}

// Unpaused says that every budget has room again.
type Unpaused struct{}

// FellBack switches the rest of the execution to the model To, because From has used
// up its retries. Attempt is the number of From's last attempt at the step.
type FellBack struct {
	Message string   `json:"message"`
	Attempt int      `json:"attempt"`
	From    ModelRef `json:"from"`
	To      ModelRef `json:"to"`
}
