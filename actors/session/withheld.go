package session

import "cmp"

// FilePosition is where an attachment is in a transcript.
type FilePosition struct {
	// Seq is that of its message. Index counts the message's files, or those of its calls' results.
	Seq   uint64 `json:"seq"`
	Index int    `json:"index,omitempty"`
}

func (p FilePosition) compare(other FilePosition) int {
	return cmp.Or(cmp.Compare(p.Seq, other.Seq), cmp.Compare(p.Index, other.Index))
}

// FileRange is the images and PDFs from First to Last, both included.
type FileRange struct {
	First FilePosition `json:"first"`
	Last  FilePosition `json:"last"`
}

// In reports whether one of the ranges contains p.
func (p FilePosition) In(ranges []FileRange) bool {
	for _, r := range ranges {
		if r.First.compare(p) <= 0 && p.compare(r.Last) <= 0 {
			return true
		}
	}
	return false
}

// Trial is an attempt at a step that tests whether attachments are why the provider
// has refused it.
type Trial struct {
	// Number counts the step's trials from 1.
	Number int `json:"number"`
	// Without is what the attempt leaves out, and Names says so in words. A trial that
	// leaves out nothing tests whether the refusal comes again.
	Without []FileRange `json:"without,omitempty"`
	Names   string      `json:"names,omitempty"`
	// Refusal is the provider's first message. Blamed says that it spoke of an attachment
	// or of the request's size, and Retryable that it looked like a passing fault.
	Refusal   string `json:"refusal"`
	Blamed    bool   `json:"blamed,omitempty"`
	Retryable bool   `json:"retryable,omitempty"`
}

// Withheld says that Model gets notes in place of some attachments from now on.
type Withheld struct {
	Model ModelRef    `json:"model"`
	Files []FileRange `json:"files"`
	// Unsure says that the refusal may have had another cause. The next prompt then
	// sends the attachments once more.
	Unsure bool `json:"unsure,omitempty"`
}
