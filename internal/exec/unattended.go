package exec

import (
	"fmt"
	"os/exec"
	"slices"
	"sync"
)

// unattendedVariables keep programs from opening something in which they would wait for a
// person. Each wins over its program's config files. A command has no terminal and no input,
// so a plain question fails by itself, and none of these answers one with yes.
var unattendedVariables = slices.Concat(
	setAll("true", "EDITOR", "VISUAL", "SUDO_EDITOR", "SYSTEMD_EDITOR", "HGEDITOR", "SVN_EDITOR", "CVSEDITOR",
		"JJ_EDITOR", "GH_EDITOR", "KUBE_EDITOR", "PSQL_EDITOR", "SOPS_EDITOR", "BUNDLER_EDITOR", "FCEDIT",
		"HOMEBREW_EDITOR", "npm_config_editor"),
	setAll("cat", "PAGER", "MANPAGER", "GIT_PAGER", "GH_PAGER", "SYSTEMD_PAGER", "PSQL_PAGER", "AWS_PAGER",
		"BAT_PAGER", "DELTA_PAGER"),
	setAll("echo", "BROWSER", "GH_BROWSER"), // The model gets the address instead.
	setAll("false", "SSH_ASKPASS", "SUDO_ASKPASS"),
	[]string{
		"GIT_ASKPASS=", // Empty, it also hides core.askPass. Credential helpers still work.
		"GIT_TERMINAL_PROMPT=0",
		"GCM_INTERACTIVE=never",
		"SSH_ASKPASS_REQUIRE=never",
		"GPG_TTY=", // GnuPG's agent would ask on the host's own terminal.
		"GH_PROMPT_DISABLED=1",
		"PIP_NO_INPUT=1",
		"MPLBACKEND=Agg", // Matplotlib's show would wait until its window is closed.
		"DEBIAN_FRONTEND=noninteractive",
		"APT_LISTCHANGES_FRONTEND=none",
	},
)

func setAll(value string, names ...string) []string {
	for i := range names {
		names[i] += "=" + value
	}
	return names
}

// vimFunctions keep Vim from waiting when a command calls it by name. With no input, it takes
// its keys from stderr, where a pipe never ends and /dev/null does. Its -c commands and piped keys
// still work. They are functions in the form that bash exports, one for each name that is installed.
var vimFunctions = sync.OnceValue(func() (functions []string) {
	const format = `BASH_FUNC_%[1]s%%%%=() { if [ -t 2 ]; then command %[1]s "$@"; else command %[1]s "$@" 2</dev/null; fi; }`
	for _, name := range []string{"vi", "vim", "view", "vimdiff"} {
		if _, err := exec.LookPath(name); err == nil {
			functions = append(functions, fmt.Sprintf(format, name))
		}
	}
	return functions
})

// Unattended returns environ with unattendedVariables in the place of its own.
func Unattended(environ []string) []string {
	return slices.Concat(withGitSettings(environ), unattendedVariables, vimFunctions()) // Of two entries with one name, the last wins.
}
