package history

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

const folderNote = "\n[From the host, and no part of the file above: instructions for work in its folder.]"

// FolderInstructions returns those that the context's finished steps hold.
func (r Reader) FolderInstructions() (all []session.FolderInstructions, err error) {
	err = r.visitContext(func(m session.Message) bool {
		if m.Open() || m.Discarded {
			return true
		}
		for _, p := range m.Parts {
			all = append(all, newInstructions(p, all)...)
		}
		return true
	})
	return all, err
}

// withFolderInstructions returns parts with their results' instructions as output. Reads that
// ran side by side may have brought the same, and only the first of them shows it.
func withFolderInstructions(parts []session.Part) []session.Part {
	var shown []session.FolderInstructions
	for i, p := range parts {
		added := newInstructions(p, shown)
		if len(added) == 0 {
			continue
		}
		if shown == nil {
			parts = slices.Clone(parts)
		}
		shown = append(shown, added...)
		result := *p.Result
		result.Output = append(slices.Clip(result.Output), folderNote)
		for _, instructions := range added {
			result.Output = append(result.Output, instructions.Text)
		}
		parts[i].Result = &result
	}
	return parts
}

// newInstructions returns those of p's result that are not among known.
func newInstructions(p session.Part, known []session.FolderInstructions) []session.FolderInstructions {
	if p.Result == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Result.Instructions), func(a session.FolderInstructions) bool {
		return slices.ContainsFunc(known, func(b session.FolderInstructions) bool { return a.Path == b.Path })
	})
}
