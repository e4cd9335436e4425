package explain

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/size"
)

// Pause says why a budget has paused a session, and what lets it go on.
func Pause(p *session.Paused) (reason, next string) {
	switch {
	case p.Limit == session.DamageLimit:
		return damagedAccount(p)
	case p.Unpriced.ID != "":
		return missingPrice(p)
	case p.Limit == session.DiskLimit:
		reason, next = FullDisk(p.User, p.Disk)
		return "Paused: " + reason, next
	case p.User != "":
		return "Paused: " + reached(p), fmt.Sprintf("An admin can raise it with `%s LIMIT`. Or wait for the next %s in UTC.",
			userCommand(p), periodOf(p))
	case p.Budget == session.Budget{}:
		return "Paused: " + reached(p), fmt.Sprintf("An admin can raise it with `troupe budget --%s LIMIT`. Or wait for the next day in UTC.",
			p.Limit)
	}
	_, command := budgetOf(p)
	reason = "Paused: " + reached(p)
	otherwise := "interrupt the session"
	if p.Day != "" {
		otherwise = "wait for the next day in UTC"
	}
	return reason, fmt.Sprintf("Raise it with `%s --%s LIMIT`, or %s.", command, p.Limit, otherwise)
}

// Spent is a sentence that says which limit a budget has reached.
func Spent(p *session.Paused) string { return "Stopped: " + reached(p) }

func reached(p *session.Paused) string {
	name, _ := budgetOf(p)
	if p.Budget == (session.Budget{}) { // The host's figures are kept from users.
		return fmt.Sprintf("%s has reached its limit on %s.", name, p.Limit)
	}
	return fmt.Sprintf("%s has reached its limit on %s (%s of %s).",
		name, p.Limit, amount(p.Limit, p.Spent), amount(p.Limit, session.Spend(p.Budget)))
}

// budgetOf names the budget of a pause, and the command that changes it.
func budgetOf(p *session.Paused) (name, command string) {
	if p.User != "" {
		return fmt.Sprintf("the budget of the user %s for %s", p.User, cmp.Or(p.Day, p.Month)), userCommand(p)
	}
	if p.Day != "" {
		return "the host's budget for " + p.Day, "troupe budget"
	}
	if p.Batch != "" {
		return fmt.Sprintf("the budget of the batch %q", p.Batch), "troupe batch FILE"
	}
	return "the budget of " + p.Session, "troupe session budget " + p.Session
}

func periodOf(p *session.Paused) string {
	if p.Month != "" {
		return "month"
	}
	return "day"
}

// userCommand returns the command that changes the limit of a user's pause, without the new value.
func userCommand(p *session.Paused) string {
	return fmt.Sprintf("troupe user set %s --%s-%s", nameOf(p.User), periodOf(p), p.Limit)
}

func nameOf(user string) string {
	name, _, _ := strings.Cut(user, "~")
	return name
}

// FullDisk says that a user is past their limit on disk, and how to get back under it.
func FullDisk(user string, d session.Disk) (reason, next string) {
	reason = fmt.Sprintf("the user %s has %s on disk, and the limit is %s (checkouts %s, checkpoints %s, "+
		"homes and temporary folders %s, kept output %s, sessions %s).", user, size.Text(d.Used()), size.Text(d.Limit),
		size.Text(d.Checkouts), size.Text(d.Checkpoints), size.Text(d.Homes), size.Text(d.Outputs), size.Text(d.Sessions))
	return reason, fmt.Sprintf("Push what is to be kept, and delete workspaces or sessions. "+
		"Or an admin can raise the limit with `troupe user set %s --disk SIZE`.", nameOf(user))
}

// amount formats the part of s that a limit applies to.
func amount(limit session.Limit, s session.Spend) string {
	switch limit {
	case session.CostLimit:
		return fmt.Sprintf("$%.4f", s.Cost)
	case session.TokenLimit:
		return fmt.Sprint(s.Tokens)
	case session.StepLimit:
		return fmt.Sprint(s.Steps)
	}
	return (time.Duration(s.TimeMs) * time.Millisecond).String()
}

func damagedAccount(p *session.Paused) (reason, next string) {
	if p.User != "" {
		return fmt.Sprintf("Paused: the record of usage is damaged, so the budget of the user %s cannot be checked.", p.User),
			"An admin must stop the host and run `troupe repair`."
	}
	if p.Day != "" {
		return "Paused: the day's budget or its spend is damaged, so the budget cannot be checked.",
			"Run `troupe budget --reset`, and set any limits again. If that fails, stop the host and run `troupe repair`."
	}
	if p.Batch != "" {
		return fmt.Sprintf("Paused: the spend of the batch %q is damaged, so its budget cannot be checked.", p.Batch),
			"Send the tasks that are left as a new batch."
	}
	return fmt.Sprintf("Paused: %s is damaged, so its budget cannot be checked.", p.Session),
		"Interrupt this session, or stop the host and run `troupe repair`."
}

func missingPrice(p *session.Paused) (reason, next string) {
	name, command := budgetOf(p)
	model := p.Unpriced
	reason = fmt.Sprintf("Paused: %s limits cost, and the model %s has no price.", name, model)
	if p.User != "" {
		return reason, fmt.Sprintf("Use another model. Or an admin can set providers.%s.models.%q.cost and restart the host, "+
			"or lift the limit with `%s 0`.", model.Provider, model.ID, command)
	}
	next = fmt.Sprintf(`Set providers.%s.models.%q.cost to {"input": DOLLARS, "output": DOLLARS} `+
		"for a million tokens, 0 if it is free, and restart the host. "+
		"Or use another model, or lift the limit with `%s --cost 0`.", model.Provider, model.ID, command)
	return reason, next
}
