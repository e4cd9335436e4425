package model

// Quirks is how an endpoint differs from the plain form of its protocol. The zero value has none.
type Quirks struct {
	// SignedCalls says that a step's first tool call is refused unless it carries a signature.
	SignedCalls bool
}

// The services that rows name.
var (
	googleAI = service{hosts: words{"generativelanguage.googleapis.com"}}
)

// quirks is the one table of what differs by provider or model. Every row that
// matches is applied, in order, so a later row can make an exception to an earlier one.
var quirks = []row{
	// Gemini checks the thought signatures of calls, also of those that another model made.
	{at: services{googleAI}, set: func(q *Quirks) { q.SignedCalls = true }},
}
