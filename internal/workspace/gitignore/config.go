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
	files    int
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
	c := config{excludesFile: userFile("ignore"), hashSize: sha1.Size}
	for _, value := range r.values("core", "excludesfile") {
		c.excludesFile = expandHome(value)
	}
	for _, value := range r.values("core", "ignorecase") {
		c.ignoreCase = isTrue(value)
	}
	if slices.Contains(r.values("extensions", "objectformat"), "sha256") {
		c.hashSize = sha256.Size
	}
	return c
}

func (r *configReader) readAll(shared string) {
	if !isTrue(os.Getenv("GIT_CONFIG_NOSYSTEM")) {
		r.read(cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"))
	}
	if global, set := os.LookupEnv("GIT_CONFIG_GLOBAL"); set {
		r.read(global)
	} else {
		r.read(userFile("config"))
		r.read(expandHome("~/.gitconfig"))
	}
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
	r.files++
	if r.files > maxConfigFiles {
		return
	}
	dir := filepath.Dir(path)
	for _, s := range parseConfig(readText(path, 0)) {
		switch {
		case s.key != "path":
			r.settings = append(r.settings, s)
		case s.section == "include", s.section == "includeif" && r.holds(s.subsection, dir):
			r.read(absolute(dir, expandHome(s.value)))
		}
	}
}

// holds judges the condition of an includeIf section, in a file that lies in dir.
func (r *configReader) holds(condition, dir string) bool {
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
		subjects, r.needsRemotes = r.remotes, true
	}
	rules := Rules{foldCase: kind == "gitdir/i"}
	g, ok := compile(pattern, rules.foldCase)
	return ok && slices.ContainsFunc(subjects, func(subject string) bool { return g.matches(rules.fold(subject)) })
}

// parseConfig reads git's config syntax. It stops at a section that is malformed.
func parseConfig(text string) (settings []setting) {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	var current setting
	for {
		text = strings.TrimLeft(text, " \t\n")
		switch {
		case text == "":
			return settings
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			current, text = cutSection(text[1:])
		default:
			end := strings.IndexAny(text, "=\n#;")
			if end < 0 {
				end = len(text)
			}
			// A key alone is a boolean that is set.
			current.key, current.value = lower(strings.TrimSpace(text[:end])), "true"
			text = text[end:]
			if strings.HasPrefix(text, "=") {
				current.value, text = cutValue(text[1:])
			}
			settings = append(settings, current)
		}
	}
}

// cutSection takes what follows an opening bracket, up to the closing one.
func cutSection(text string) (s setting, rest string) {
	end := strings.IndexAny(text, `"]`)
	if end < 0 {
		return s, ""
	}
	s.section = lower(strings.TrimSpace(text[:end]))
	if text[end] == ']' {
		return s, text[end+1:]
	}
	var name []byte
	for rest = text[end+1:]; rest != "" && rest[0] != '"'; {
		var b byte
		b, rest, _ = cutByte(rest)
		name = append(name, b)
	}
	s.subsection = string(name)
	_, rest, _ = strings.Cut(rest, "]")
	return s, rest
}

// escapes gives what a backslash makes of the byte after it, in a value.
var escapes = map[byte]string{'\n': "", 'n': "\n", 't': "\t", 'b': "\b", '"': `"`, '\\': `\`}

// cutValue takes a value, up to the end of its line or a comment.
func cutValue(text string) (value, rest string) {
	var kept []byte
	var quoted bool
	var length int // of kept, without the unquoted spaces at its end
	for rest = strings.TrimLeft(text, " \t"); rest != ""; rest = rest[1:] {
		switch b := rest[0]; {
		case b == '\n', !quoted && (b == '#' || b == ';'):
			return string(kept[:length]), rest
		case b == '"':
			quoted = !quoted
		case b == '\\' && len(rest) > 1:
			rest = rest[1:]
			kept = append(kept, escapes[rest[0]]...)
		default:
			kept = append(kept, b)
			if !quoted && (b == ' ' || b == '\t') {
				continue
			}
		}
		length = len(kept)
	}
	return string(kept[:length]), ""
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
