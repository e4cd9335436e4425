package tool

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/match"
	"github.com/troupe/troupe/internal/tool/permission"
)

const (
	// maxTwins bounds the paths that are tried in place of one that is missing.
	maxTwins = 32
	// maxSuggestions bounds the paths that an error names.
	maxSuggestions = 5
)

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
	stem := func(name string) string {
		if withoutExtension := strings.TrimSuffix(name, filepath.Ext(name)); withoutExtension != "" {
			name = withoutExtension
		}
		return separators.Replace(look(name))
	}
	x, y := []rune(strings.ToLower(stem(a))), []rune(strings.ToLower(stem(b)))
	same := 0
	mayStandFor := func(p, q rune) bool {
		if p == q {
			same++
		}
		return p == q || isNotASCII(p) != isNotASCII(q)
	}
	return slices.EqualFunc(x, y, mayStandFor) && 2*same >= len(x)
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

// locateToRead is locate for a tool that only reads. In place of a path that is missing, it
// returns the one that looks like it, if there is just one.
func (env *Env) locateToRead(path string) (*target, error) {
	if kept, err := env.locateKept(path); kept != nil || err != nil {
		return kept, err
	}
	t, err := env.locate(path)
	if err != nil || t.info != nil || env.deniesReading(t) {
		return t, err
	}
	twins := env.existingVariants(t, looksAlike)
	if len(twins) > 1 {
		twins = slices.DeleteFunc(twins, t.differsInCase)
	}
	if len(twins) == 1 {
		return twins[0], nil
	}
	return t, nil
}

// searchPath returns the path of a search, or "" for the word that a model writes to give none.
func (env *Env) searchPath(path string) string {
	if slices.Contains([]string{"undefined", "null", "None"}, path) {
		if t, err := env.locate(path); err == nil && t.info == nil {
			return ""
		}
	}
	return path
}

// mayName reports whether a call that was permitted for t may tell the model of other. As in a
// listing, a file that needs approval is named. A folder outside the workspace that does is not.
func (env *Env) mayName(ctx context.Context, t, other *target) bool {
	if filepath.Dir(other.real) != filepath.Dir(t.real) {
		for _, access := range env.externalReadAccess(other) {
			if env.effectOf(ctx, access) != session.Allow {
				return false
			}
		}
	}
	return env.effectOf(ctx, other.readAccess()) != session.Deny
}

// namesOf lists the paths of which a call on t may tell, one to a line. It spells out what
// is not ASCII, because the model cannot see the difference otherwise.
func (env *Env) namesOf(ctx context.Context, t *target, others []*target) string {
	var lines []string
	for _, other := range others {
		if len(lines) == maxSuggestions || !env.mayName(ctx, t, other) {
			continue
		}
		line := shownPath(other.name())
		if escaped := strconv.QuoteToASCII(other.name()); escaped != `"`+line+`"` || look(line) != line {
			line += " (with escapes: " + escaped + ")"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// withSuggestions adds to err, the failure of a call on t, the paths that may be meant if t is missing.
func (env *Env) withSuggestions(ctx context.Context, t *target, err error) error {
	if t.info != nil {
		return err
	}
	others := env.existingVariants(t, looksAlike)
	if len(others) == 0 {
		others = env.existingVariants(t, resembles)
	}
	if names := env.namesOf(ctx, t, others); names != "" {
		return fmt.Errorf("%w\nDid you mean one of these?\n%s", err, names)
	}
	return err
}

// checkWorkdir fails if a command's directory is missing, and names those that may be meant.
func (env *Env) checkWorkdir(ctx context.Context, dir string) error {
	if dir == env.Directory {
		return nil
	}
	if t, _, _ := env.resolve(dir); t != nil && t.info == nil {
		return env.withSuggestions(ctx, t, failf("The command did not run: working directory %s: %w.", dir, syscall.ENOENT))
	}
	return nil // Starting the command reports any other fault.
}

// checkTwins refuses to create t beside a file or folder from which nobody could tell it.
// Names that differ in case can be meant, so the result only gets a note of those.
func (env *Env) checkTwins(ctx context.Context, t *target) (note string, err error) {
	twins := env.variants(t, looksAlike)
	if names := env.namesOf(ctx, t, slices.DeleteFunc(slices.Clone(twins), t.differsInCase)); names != "" {
		return "", failf("Nothing was written, because %s would be a new path that looks just like one that exists. "+
			"Write to this one, or choose another name:\n%s", t.name(), names)
	}
	if names := env.namesOf(ctx, t, twins); names != "" {
		return "\nThis new path differs only in case from the following, which is unchanged. " +
			"If you meant that one, remove the new file.\n" + names, nil
	}
	return "", nil
}
