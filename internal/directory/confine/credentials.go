package confine

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace/gitignore"
)

const agentVariable = "SSH_AUTH_SOCK"

var (
	// These are where git, ssh and the forges' own programs keep credentials: in the home,
	// in its config folder and in its cache.
	homeCredentials   = []string{".ssh", ".git-credentials", ".git-credential-cache", ".netrc", ".gcm"}
	configCredentials = []string{"git/credentials", "gh/hosts.yml", "glab-cli/config.yml", "hub"}
	cacheCredentials  = []string{"git/credential"}

	// commandVariables name a program that signs in, and may name its key.
	commandVariables = []string{"GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS"}
	// credentialVariables hold a credential for git, or lead to one.
	credentialVariables = []string{
		agentVariable, "SSH_AGENT_PID", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_SSL_CERT", "GIT_SSL_KEY",
		"GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITLAB_TOKEN", "GL_TOKEN",
		"CI_JOB_TOKEN", "CI_REPOSITORY_URL", "GITEA_TOKEN", "BITBUCKET_TOKEN", "GIT_TOKEN", "GIT_PASSWORD",
		"GIT_CONFIG_COUNT",
	}
	// settingPrefixes begin the names of the variables that hold git's settings, such as a header.
	settingPrefixes = []string{"GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"}
)

// managedGitSettings begin git's config in the private home of a managed workspace. An empty
// value drops those of the system's config. The user's own name follows, if there is one.
func managedGitSettings(home string) string {
	const format = `[credential]
	helper =
[core]
	excludesFile = %s
	# A fetch would ask the mirror for its refs, which commands cannot read, and print an error.
	alternateRefsCommand = true
[user]
	name = Troupe
	email = troupe@localhost
`
	return fmt.Sprintf(format, gitignore.Quote(filepath.Join(home, ".config", "git", "ignore")))
}

// withholdCredentials takes from p the ways in which the host signs in to a repository.
// Git gets the config in home in place of the user's.
func (r *Resolver) withholdCredentials(p *policy.Policy, home string) {
	cfg := r.options.Config
	git := gitignore.FindSignIn()
	var granted []string
	if p.Level == policy.Workspace && r.member == nil {
		granted = realPaths(slices.Concat(cfg.Sandbox.Read, cfg.Sandbox.Write))
	}
	files := slices.DeleteFunc(realPaths(credentialFiles(cfg.Home, git)), func(file string) bool {
		holdsGrant := slices.ContainsFunc(granted, func(path string) bool { return policy.Covers(file, path) })
		return holdsGrant || p.CheckRead(file) != nil || policy.Covers(file, p.Checkout) || policy.Covers("/dev", file)
	})
	if p.Confines() {
		p.Hidden = sorted(slices.Concat(p.Hidden, files))
	}
	if r.member == nil { // A member inherits none, and may have variables of their own by these names.
		p.Unset = credentialNames(git)
	}
	if agent := os.Getenv(agentVariable); agent != "" && covered(realPath(agent), granted) && !covered(realPath(agent), files) {
		p.Unset = slices.DeleteFunc(p.Unset, func(name string) bool { return name == agentVariable })
	}
	p.Set = []string{"GIT_CONFIG_GLOBAL=" + filepath.Join(home, ".gitconfig")}
	if git.InSystem {
		p.Set = append(p.Set, "GIT_CONFIG_NOSYSTEM=1")
	}
}

func credentialFiles(home string, git gitignore.SignIn) []string {
	inHome := func(variable, fallback string) string {
		if dir := os.Getenv(variable); filepath.IsAbs(dir) {
			return dir
		}
		return filepath.Join(home, fallback)
	}
	files := slices.Concat(
		git.Configs,
		joinEach(home, homeCredentials),
		joinEach(inHome("XDG_CONFIG_HOME", ".config"), configCredentials),
		joinEach(inHome("XDG_CACHE_HOME", ".cache"), cacheCredentials),
		[]string{os.Getenv(agentVariable), os.Getenv("GIT_SSL_KEY")},
	)
	for _, command := range signInCommands(git) {
		files = append(files, filesNamed(command, home)...)
	}
	return slices.DeleteFunc(files, isRelative)
}

func signInCommands(git gitignore.SignIn) []string {
	commands := slices.Clone(git.Commands)
	for _, name := range commandVariables {
		commands = append(commands, os.Getenv(name))
	}
	return commands
}

// filesNamed returns the keys, stores and scripts that a command line names. It leaves out the
// system's files and compiled programs, which hold no secret and have other uses.
func filesNamed(command, home string) (files []string) {
	expand := strings.NewReplacer("~/", home+"/", "$HOME/", home+"/", "${HOME}/", home+"/")
	words := strings.FieldsFunc(expand.Replace(command), func(r rune) bool { return strings.ContainsRune(" \t\n!=\"'`;|<>()", r) })
	for _, word := range slices.DeleteFunc(words, isRelative) {
		head, _, err := safefile.ReadHead(word, len(elfMagic), 0)
		if err == nil && !bytes.Equal(head, elfMagic) && !covered(word, systemPrograms) {
			files = append(files, word)
		}
	}
	return files
}

var (
	elfMagic       = []byte("\x7fELF")
	systemPrograms = []string{"/bin", "/usr/bin", "/usr/lib", "/usr/libexec", "/usr/share"}
)

// credentialNames returns the names of the host's variables that commands must not get. Those
// include the ones that a helper reads, as in "!echo password=$DEPLOY_TOKEN".
func credentialNames(git gitignore.SignIn) (names []string) {
	var read []string
	for _, command := range signInCommands(git) {
		os.Expand(command, func(name string) string {
			read = append(read, name)
			return ""
		})
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		isSetting := slices.ContainsFunc(settingPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		isRead := slices.Contains(read, name) && !slices.Contains([]string{"HOME", "PATH", "USER"}, name)
		if isSetting || isRead || slices.Contains(credentialVariables, name) {
			names = append(names, name)
		}
	}
	return sorted(names)
}
