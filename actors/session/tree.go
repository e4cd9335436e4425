package session

// TreeTotal names something that is limited for a prompt together with all the
// subagents that work on it.
type TreeTotal string

// The totals of a session tree.
const (
	TreeSubagents TreeTotal = "subagents"
	TreeSteps     TreeTotal = "steps"
	TreeJobs      TreeTotal = "jobs"
)

// TreeUsed counts one more subagent, step or job against the latest prompt of the
// session that journals it.
type TreeUsed struct {
	Total TreeTotal `json:"total"`
	// Session is the one that needs it.
	Session string `json:"session"`
}
