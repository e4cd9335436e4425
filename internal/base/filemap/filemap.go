// Package filemap replaces each file of a list or a message by what a function makes of it.
//
// It guarantees that what it is given stays as it is, since messages share their slices with
// caches and events. It stops at the first error.
package filemap

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// List returns the changed files.
func List(files []session.File, change func(session.File) (session.File, error)) ([]session.File, error) {
	changed := slices.Clone(files)
	for i, f := range files {
		var err error
		changed[i], err = change(f)
		if err != nil {
			return files, err
		}
	}
	return changed, nil
}

// Message returns m with the files of its input and of its results changed.
func Message(m session.Message, change func(session.File) (session.File, error)) (_ session.Message, err error) {
	m.Input.Files, err = List(m.Input.Files, change)
	if err != nil {
		return m, err
	}
	m.Parts = slices.Clone(m.Parts)
	for i, p := range m.Parts {
		if p.Result == nil || len(p.Result.Files) == 0 {
			continue
		}
		result := *p.Result
		result.Files, err = List(result.Files, change)
		if err != nil {
			return m, err
		}
		m.Parts[i].Result = &result
	}
	return m, nil
}
