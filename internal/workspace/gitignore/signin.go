package gitignore

import (
	"regexp"
	"slices"
)

// urlWithUser matches an address that may have a token for its user, or a password.
var urlWithUser = regexp.MustCompile(`https?://[^/]*@`)

// SignIn is what the system's and the user's config say about signing in to a repository.
type SignIn struct {
	// Configs are the files that may hold a credential. They need not exist.
	Configs []string
	// InSystem says that the system's config is among them.
	InSystem bool
	// Commands are the credential helpers, and the other settings that name a program or a key.
	Commands []string
}

// FindSignIn reads the system's and the user's config, with all that they may include.
func FindSignIn() SignIn {
	system, global := &configReader{everyInclude: true}, &configReader{everyInclude: true}
	system.readSystem()
	global.readGlobal()
	found := SignIn{Configs: global.files, InSystem: slices.ContainsFunc(system.settings, setting.holdsCredential)}
	if found.InSystem {
		found.Configs = append(found.Configs, system.files...)
	}
	for _, r := range []*configReader{system, global} {
		found.Commands = slices.Concat(found.Commands, r.values("credential", "helper"), r.values("core", "sshcommand"),
			r.values("core", "askpass"), r.values("http", "sslkey"), r.values("http", "cookiefile"))
	}
	return found
}

func (s setting) holdsCredential() bool {
	isScript := s.section == "credential" && s.key == "helper" && len(s.value) > 0 && s.value[0] == '!'
	return isScript || s.key == "extraheader" || s.key == "sshcommand" || urlWithUser.MatchString(s.subsection+" "+s.value)
}

// Quote returns a value as a config file spells it.
func Quote(value string) string { return `"` + valueEscaper.Replace(value) + `"` }
