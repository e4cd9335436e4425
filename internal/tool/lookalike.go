package tool

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/match"
	"github.com/troupe/troupe/internal/tool/permission"
)

// maxTwins bounds the paths that are tried in place of one that is missing. A twin is a path
// that looks like another.
const maxTwins = 32

// look returns a name as a model sees it. It drops the backslash that a terminal puts before
// each space of a path that is dragged into it.
func look(name string) string {
	return strings.TrimSpace(strings.ReplaceAll(match.Fold(name), `\ `, " "))
}

func looksAlike(a, b string) bool { return strings.EqualFold(look(a), look(b)) }

// differsInCase reports whether twin, which looks like t, differs in a way that a model can see.
func (t *target) differsInCase(twin *target) bool {
	return !slices.EqualFunc(strings.Split(t.spelled, "/"), strings.Split(twin.spelled, "/"),
		func(a, b string) bool { return look(a) == look(b) })
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// resembles reports whether two names are the same but for their extensions, their separators,
// and letters such as é or a Cyrillic a in the place of one of ASCII.
func resembles(a, b string) bool {
	x, y := stem(a), stem(b)
	if len(x) != len(y) {
		return false
	}
	same := 0
	for i := range x {
		if x[i] == y[i] {
			same++
		} else if isNotASCII(x[i]) == isNotASCII(y[i]) {
			return false
		}
	}
	return 2*same >= len(x) // Otherwise a name in another script would resemble any of its length.
}

// stem returns the look of a name in lower case, without its extension and its separators.
func stem(name string) []rune {
	if withoutExtension := strings.TrimSuffix(name, filepath.Ext(name)); withoutExtension != "" {
		name = withoutExtension
	}
	return []rune(strings.ToLower(separators.Replace(look(name))))
}

// variants returns the paths that t would be if its first missing name were one that is alike.
// It leaves out those that the rules hide.
func (env *Env) variants(t *target, alike func(a, b string) bool) (found []*target) {
	dir, name, rest := t.spelled, "", ""
	for dir != "/" {
		if _, err := os.Lstat(dir); err == nil {
			break
		}
		rest = filepath.Join(name, rest)
		dir, name = filepath.Dir(dir), filepath.Base(dir)
	}
	if name == "" {
		return nil
	}
	for _, entry := range env.entriesOf(dir) {
		if len(found) == maxTwins || !alike(entry.Name(), name) {
			continue
		}
		variant, err := env.locate(filepath.Join(dir, entry.Name(), rest))
		if err == nil && !env.deniesReading(variant) {
			found = append(found, variant)
		}
	}
	return found
}

// entriesOf returns nothing for a directory that cannot be listed.
func (env *Env) entriesOf(dir string) []os.DirEntry {
	t, err := env.locate(dir)
	if err != nil || !t.isDir() {
		return nil
	}
	f, _, err := t.open()
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _, _ := listDir(f)
	return entries
}

func (env *Env) deniesReading(t *target) bool {
	return slices.ContainsFunc(append(t.externalAccess(t.isDir()), t.readAccess()), func(access permission.Access) bool {
		effect, _ := env.Rules.Evaluate(nil, access)
		return effect == session.Deny
	})
}

// existingVariants is variants for every missing name of t, and returns only what exists.
func (env *Env) existingVariants(t *target, alike func(a, b string) bool) (found []*target) {
	queue := env.variants(t, alike)
	for tried := 0; tried < len(queue); tried++ {
		if tried == maxTwins {
			return nil // What has been found may not be all.
		}
		if next := queue[tried]; next.info != nil {
			found = append(found, next)
		} else {
			queue = append(queue, env.variants(next, alike)...)
		}
	}
	return found
}

// orTwin returns t, unless it is missing and just one path looks like it.
func (env *Env) orTwin(t *target) *target {
	if t.info != nil || env.deniesReading(t) {
		return t
	}
	twins := env.existingVariants(t, looksAlike)
	if len(twins) > 1 {
		twins = slices.DeleteFunc(twins, t.differsInCase)
	}
	if len(twins) == 1 {
		return twins[0]
	}
	return t
}
