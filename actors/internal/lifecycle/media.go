package lifecycle

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// maxWithheld bounds the refusals that a session remembers. An older one is found again.
const maxWithheld = 256

// Media is what a session has learned of the attachments that its models accept.
type Media struct {
	Withheld []session.Withheld `json:",omitempty"`
	// Retested are the unsure ones that a prompt has released, until their model replies.
	Retested []session.Withheld `json:",omitempty"`
	// Model is the last to have replied, which shows that it accepts the messages before Accepted.
	Model    session.ModelRef `json:",omitzero"`
	Accepted uint64           `json:",omitempty"`
}

func (m *Media) withhold(w session.Withheld) {
	m.Withheld = newest(append(slices.Clip(m.Withheld), w), maxWithheld)
}

// retest releases the attachments that were withheld on weak evidence.
func (m *Media) retest() {
	released := without(m.Withheld, func(w session.Withheld) bool { return !w.Unsure })
	m.Retested = newest(slices.Concat(m.Retested, released), maxWithheld)
	m.Withheld = without(m.Withheld, func(w session.Withheld) bool { return w.Unsure })
}

// accept notes that a step's model has replied.
func (m *Media) accept(step *Step) {
	m.Model = step.Model
	m.Accepted = step.Seq
	m.Retested = without(m.Retested, func(w session.Withheld) bool { return w.Model == step.Model })
}

func filesOf(list []session.Withheld, model session.ModelRef) (files []session.FileRange) {
	for _, w := range list {
		if w.Model == model {
			files = append(files, w.Files...)
		}
	}
	return files
}

// Withheld returns the attachments that the open step's model is known to refuse.
// Another model is offered them afresh.
func (s *State) Withheld() []session.FileRange { return filesOf(s.Media.Withheld, s.Step().Model) }

// LeftOut returns the attachments that the open step's attempt sends as notes.
func (s *State) LeftOut() []session.FileRange {
	if trial := s.Exec.Trial; trial != nil {
		return append(s.Withheld(), trial.Without...)
	}
	return s.Withheld()
}
