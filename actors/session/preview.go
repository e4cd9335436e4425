package session

import "strings"

// Preview holds all that decides the effect of a call, after plugins have changed it.
type Preview struct {
	Tool string `json:"tool,omitempty"`
	// Directory is where the call works. For a command, it has no symbolic links.
	Directory string `json:"directory,omitempty"`

	// Command is a shell call's whole command line.
	Command    string `json:"command,omitempty"`
	Background bool   `json:"background,omitempty"`
	// Shell is set if a plugin has chosen another one. Variables names those that a
	// plugin has set or removed, without their values, which may be secrets.
	Shell     string   `json:"shell,omitempty"`
	Variables []string `json:"variables,omitempty"`

	// Path is what a file tool opens: absolute, and behind any symbolic links.
	Path string `json:"path,omitempty"`
	// Files has the diff of a write or an edit.
	Files []FileDiff `json:"files,omitempty"`
	// Replaces says that a write puts new content in place of an existing file's.
	Replaces bool `json:"replaces,omitempty"`
	// OldOmitted says that the replaced content is too large, unreadable or not
	// UTF-8 text. The diff then has all of the new content, and none of the old.
	OldOmitted bool `json:"oldOmitted,omitempty"`
	// Formatters names those that are tried on the file afterwards. The diff is without their changes.
	Formatters []string `json:"formatters,omitempty"`

	// Arguments is the call's input as JSON, if it has no Command or Files.
	Arguments string `json:"arguments,omitempty"`

	// Unguarded says which plugin would have checked the call, and why it has not.
	Unguarded string `json:"unguarded,omitempty"`

	// TooLarge says that a relay or a webhook has left all else out. The host's API
	// has the whole preview.
	TooLarge bool `json:"tooLarge,omitempty"`
}

// Notes returns, as sentences, what the command, the diff or the arguments do not say.
func (p *Preview) Notes() []string {
	var notes []string
	add := func(applies bool, note string) {
		if applies {
			notes = append(notes, note)
		}
	}
	add(p.TooLarge, "This call is too large to show here. Review it with `troupe session show` or in the console.")
	add(p.Path == "" && p.Directory != "", "Runs in "+p.Directory)
	add(p.Background, "Goes on in the background.")
	add(p.Shell != "", "A plugin has chosen the shell "+p.Shell)
	add(len(p.Variables) > 0, "A plugin has changed the variables "+strings.Join(p.Variables, ", "))
	switch {
	case p.Replaces:
		notes = append(notes, "Replaces all of "+p.Path)
	case len(p.Files) > 0 && p.Files[0].Status == "added":
		notes = append(notes, "Creates "+p.Path)
	case len(p.Files) > 0:
		notes = append(notes, "Changes "+p.Path)
	case p.Path != "":
		notes = append(notes, "Uses "+p.Path+" with the tool "+p.Tool)
	}
	add(p.OldOmitted, "Its present content is not shown, and will be lost.")
	add(len(p.Formatters) > 0, "The file is then formatted by "+strings.Join(p.Formatters, " or "))
	add(p.Unguarded != "", p.Unguarded)
	return notes
}
