package identity

// A Scope is a directory as one user has it. Users who work in the same directory share its
// files and nothing else, so whatever is kept for a directory has a Scope as its key.
type Scope struct {
	// User is an owner, as [Caller.Owner] returns it.
	User      string `json:",omitempty"`
	Directory string
}
