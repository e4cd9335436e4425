package exec

import "strings"

const (
	// gitEditor leaves git's file as it is, so that a merge or a rebase goes on with the message
	// that git proposes. It says so, since "git rebase -i" would else seem to have worked.
	gitEditor = `echo "No editor can open here, so the text stays as git wrote it.` +
		` To change it, pass -m, or set GIT_EDITOR or GIT_SEQUENCE_EDITOR to a command that edits the file." >&2; :`
	gitDiffTool  = `diff -ru "$LOCAL" "$REMOTE" || :`
	gitMergeTool = `echo "No merge tool can open here. Edit $MERGED, and then run git add." >&2; false`
)

// gitSettings keep git from opening an editor or a visual tool. None may have a single quote.
var gitSettings = []string{
	"core.editor=" + gitEditor,
	// A command that chooses an editor for a rebase means it for the list of commits too.
	`sequence.editor=sh -c "$(git var GIT_EDITOR) \"\$@\"" editor`,
	// Vim's is the tool that commands ask for by name, so its stand-in also serves as the default.
	"diff.tool=vimdiff",
	"difftool.vimdiff.cmd=" + gitDiffTool,
	"merge.tool=vimdiff",
	"mergetool.vimdiff.cmd=" + gitMergeTool,
	"mergetool.vimdiff.trustExitCode=true",
}

// withGitSettings returns environ with gitSettings in the variable to which "git -c" adds. So they
// win over the user's config, and lose to a command's own -c or GIT_EDITOR.
func withGitSettings(environ []string) []string {
	const variable = "GIT_CONFIG_PARAMETERS"
	settings := "'" + strings.Join(gitSettings, "' '") + "'"
	kept := make([]string, 0, len(environ)+1)
	for _, entry := range environ {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "GIT_EDITOR", "GIT_SEQUENCE_EDITOR": // The user's own would win over every setting.
		case variable:
			settings = strings.TrimSpace(value + " " + settings)
		default:
			kept = append(kept, entry)
		}
	}
	return append(kept, variable+"="+settings)
}
