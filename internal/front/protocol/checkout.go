package protocol

// FileStatus is an uncommitted change to one file.
type FileStatus struct {
	File      string `json:"file"`
	Additions int    `json:"additions"`
	Deletions int    `json:"deletions"`
	Status    string `json:"status"`
}

// Base is the branch that a review compares with.
type Base struct {
	Name   string `json:"name"`
	Ref    string `json:"ref"`
	Source string `json:"source"`
}
