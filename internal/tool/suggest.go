package tool

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/troupe/troupe/actors/session"
)

// maxSuggestions bounds the paths that an error names.
const maxSuggestions = 5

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
