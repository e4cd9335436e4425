package config

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// maxExpandedBytes limits what all of a config's references add up to.
const maxExpandedBytes = 16 << 20

var (
	envReference = regexp.MustCompile(`\{env:[^}]+\}`)
	reference    = regexp.MustCompile(`\{env:[^}]+\}|\{file:(?:\{env:[^}]+\}|[^}])+\}`)
)

// An expansion is a string with its references replaced.
type expansion struct {
	text string
	vars []string // the variables whose values are in text
	// values are what the references stood for.
	values []string
	unset  string // a variable that was empty or not set
	// withheld is a reference that was not replaced, because the workspace is untrusted.
	withheld string
}

// expand replaces {env:NAME} and {file:path} in the string n. It works on the
// parsed string, in one pass, so what it inserts is never syntax.
func (r *reader) expand(n *node) expansion {
	var v expansion
	if n == nil {
		return v
	}
	if !n.is(kindString) {
		r.fail(n, "must be a string, in double quotes")
		return v
	}
	if r.literal {
		return expansion{text: n.literal}
	}
	v.text = reference.ReplaceAllStringFunc(n.literal, func(ref string) string {
		if r.err != nil {
			return ""
		}
		if r.untrusted() && envReference.MatchString(ref) {
			r.warn(n, "%.80q is left as written: %s", ref, Untrusted)
			v.withheld = ref
			return ref
		}
		var text string
		if kind, name := splitReference(ref); kind == "file" {
			var allowed bool
			text, allowed = r.include(n, name)
			if !allowed {
				v.withheld = ref
			}
		} else if r.withholds != nil && r.withholds(name) {
			r.fail(n, `%q is one of the host's secrets, which no workspace gets while "sandbox.level" is "workspace"`, name)
		} else {
			v.vars = append(v.vars, name)
			text = r.getenv(name)
			if text == "" {
				v.unset = name
			}
		}
		v.values = append(v.values, text)
		r.expanded += len(text)
		if r.expanded > maxExpandedBytes {
			r.fail(n, "references add more than the limit of %s", formatSize(maxExpandedBytes))
		}
		return text
	})
	return v
}

func splitReference(ref string) (kind, name string) {
	kind, name, _ = strings.Cut(ref[1:len(ref)-1], ":")
	return kind, strings.TrimSpace(name)
}

// include returns the text of the file that n refers to, unless the read guard refuses it.
func (r *reader) include(n *node, name string) (text string, allowed bool) {
	path := r.includedPath(n, name)
	if r.guard != nil {
		if err := r.guard(path); err != nil {
			r.warn(n, "cannot read %.200q: %v", name, err)
			return "", false
		}
	}
	text, err := r.readText(path)
	if denial, ok := errors.AsType[*policy.Denial](err); ok {
		r.warn(n, "cannot read %.200q: %v", name, denial)
		return "", false
	}
	if err == nil && !utf8.ValidString(text) {
		err = errEncoding
	}
	if err != nil {
		// Name it as written: a variable in it may hold a key, not a path.
		r.fail(n, "cannot read %q: %v", name, err)
	}
	return strings.TrimRight(text, "\r\n"), true
}

// includedPath returns the absolute path of the file that n calls name.
func (r *reader) includedPath(n *node, name string) string {
	path := r.expandHome(n, envReference.ReplaceAllStringFunc(name, func(ref string) string {
		_, variable := splitReference(ref)
		value := r.getenv(variable)
		if value == "" {
			r.fail(n, "the variable %q is not set", variable)
		}
		return value
	}))
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.dir, path)
	}
	return path
}

// readText returns the text of a regular file, unless the read guard or the sandbox refuses it.
func (r *reader) readText(path string) (string, error) {
	if r.guard != nil {
		if err := r.guard(path); err != nil {
			return "", err
		}
	}
	f, _, err := safefile.OpenChecked(path, 0, r.mayRead)
	if err != nil {
		return "", withoutPath(err)
	}
	defer f.Close()
	data, err := readLimited(f)
	if err != nil {
		return "", err
	}
	return decode(data)
}

// expandHome replaces a leading ~ in a path that n holds, if r has an environment.
func (r *reader) expandHome(n *node, path string) string {
	fromHome := path == "~" || strings.HasPrefix(path, "~/")
	if !fromHome || r.getenv == nil {
		return path
	}
	home := r.getenv("HOME")
	if home == "" {
		r.fail(n, "cannot expand ~, because HOME is not set")
	}
	return strings.TrimSuffix(home, "/") + path[1:]
}
