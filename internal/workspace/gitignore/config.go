package gitignore

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
)

// maxConfigFiles bounds the files that one checkout's config includes, which may
// form a cycle.
const maxConfigFiles = 64

// config is what git's configuration says about ignoring.
type config struct {
	excludesFile string
	ignoreCase   bool
	hashSize     int // of the object names in the index
}

// A setting is one assignment. Its section and key are in lower case.
type setting struct{ section, subsection, key, value string }

// configReader collects the settings of one checkout, in order of rising precedence.
type configReader struct {
	gitDir   string
	settings []setting
	// files are those that have been read, or looked for.
	files []string
	// everyInclude makes each condition hold.
	everyInclude bool
	// remotes holds the URLs that an earlier pass has found.
	remotes      []string
	needsRemotes bool
}

// readConfig takes the checkout's own git directory, and the one that its worktrees share.
func readConfig(own, shared string) config {
	r := &configReader{gitDir: own}
	r.readAll(shared)
	if r.needsRemotes { // A condition may ask for a remote that a later file names.
		r = &configReader{gitDir: own, remotes: r.values("remote", "url")}
		r.readAll(shared)
	}
	c := config{excludesFile: r.excludesFile(), hashSize: sha1.Size}
	for _, value := range r.values("core", "ignorecase") {
		c.ignoreCase = isTrue(value)
	}
	if slices.Contains(r.values("extensions", "objectformat"), "sha256") {
		c.hashSize = sha256.Size
	}
	return c
}

func (r *configReader) excludesFile() string {
	path := userFile("ignore")
	for _, value := range r.values("core", "excludesfile") {
		path = expandHome(value)
	}
	return path
}

// readUser reads the system's config and the user's.
func (r *configReader) readUser() {
	r.readSystem()
	r.readGlobal()
}

func (r *configReader) readSystem() {
	if !isTrue(os.Getenv("GIT_CONFIG_NOSYSTEM")) {
		r.read(cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"))
	}
}

func (r *configReader) readGlobal() {
	if global, set := os.LookupEnv("GIT_CONFIG_GLOBAL"); set {
		r.read(global)
	} else {
		r.read(userFile("config"))
		r.read(expandHome("~/.gitconfig"))
	}
}

func (r *configReader) readAll(shared string) {
	r.readUser()
	r.read(filepath.Join(shared, "config"))
	if slices.ContainsFunc(r.values("extensions", "worktreeconfig"), isTrue) {
		r.read(filepath.Join(r.gitDir, "config.worktree"))
	}
}

func (r *configReader) values(section, key string) (values []string) {
	for _, s := range r.settings {
		if s.section == section && s.key == key {
			values = append(values, s.value)
		}
	}
	return values
}

func (r *configReader) read(path string) {
	if len(r.files) == maxConfigFiles {
		return
	}
	r.files = append(r.files, path)
	dir := filepath.Dir(path)
	for _, s := range parseConfig(readText(path, 0)) {
		switch {
		case s.key != "path":
			r.settings = append(r.settings, s)
		case s.section == "include", s.section == "includeif" && (r.everyInclude || r.conditionHolds(s.subsection, dir)):
			r.read(absolute(dir, expandHome(s.value)))
		}
	}
}

// conditionHolds evaluates the condition of an includeIf section, in a file in dir.
func (r *configReader) conditionHolds(condition, dir string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	var subjects []string
	switch kind {
	case "gitdir", "gitdir/i":
		pattern = expandHome(pattern)
		if below, ok := strings.CutPrefix(pattern, "./"); ok {
			pattern = withSlash(dir) + below
		} else if !filepath.IsAbs(pattern) {
			pattern = "**/" + pattern
		}
		real, _ := filepath.EvalSymlinks(r.gitDir) // Git tries both spellings.
		subjects = []string{r.gitDir, real}
	case "onbranch":
		head := strings.TrimSpace(readText(filepath.Join(r.gitDir, "HEAD"), 0))
		if branch, ok := strings.CutPrefix(head, "ref: refs/heads/"); ok {
			subjects = []string{branch}
		}
	case "hasconfig":
		pattern = strings.TrimPrefix(pattern, "remote.*.url:")
		subjects = r.remotes
		r.needsRemotes = true
	}
	rules := Rules{foldCase: kind == "gitdir/i"}
	g, ok := compile(pattern, rules.foldCase)
	return ok && slices.ContainsFunc(subjects, func(subject string) bool { return g.matches(rules.fold(subject)) })
}

func isTrue(value string) bool {
	return !slices.Contains([]string{"", "0", "false", "no", "off"}, lower(value))
}

// userFile returns the path of one of git's files in the user's config folder.
func userFile(name string) string {
	if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
		return filepath.Join(dir, "git", name)
	}
	return expandHome("~/.config/git/" + name)
}

// expandHome resolves "~/" and "~user/". It returns "" if there is no such home.
func expandHome(path string) string {
	path, ok := strings.CutPrefix(path, "~")
	if !ok {
		return path
	}
	name, below, _ := strings.Cut(path, "/")
	var home string
	if name == "" {
		home = os.Getenv("HOME")
	} else if u, err := user.Lookup(name); err == nil {
		home = u.HomeDir
	}
	if home == "" {
		return ""
	}
	return withSlash(home) + below
}
