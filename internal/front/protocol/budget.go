package protocol

import "github.com/troupe/troupe/actors/session"

// SetBudget is the body of a PUT to a budget.
type SetBudget struct {
	Budget session.Budget `json:"budget"`
}
