package tool

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

// A filter keeps from the model the files below a directory that read would not
// show it. Nobody can be asked in the middle of a search.
type filter struct {
	env *Env
	dir *target
	// cleared has what the call was permitted for the directory as a whole.
	cleared []permission.Access
	hidden  int
}

// effect returns the strictest effect that a read of the file at rel would meet.
func (f *filter) effect(ctx context.Context, rel string) session.Effect {
	file, strictest := f.dir.below(rel), session.Allow
	for _, access := range append(file.externalAccess(false), file.readAccess()) {
		for _, whole := range f.cleared {
			if whole.Action == access.Action {
				access.Answered = whole.Resources
			}
		}
		effect := f.env.effectOf(ctx, access)
		if effect == session.Deny {
			return effect
		}
		if effect != session.Allow {
			strictest = effect
		}
	}
	return strictest
}

// showsContent reports whether a file may be read without a question.
func (f *filter) showsContent(ctx context.Context, rel string) bool {
	return f.count(f.effect(ctx, rel) == session.Allow)
}

// showsName reports whether a file may be listed. One that a rule asks about may,
// or the model could not ask for it.
func (f *filter) showsName(ctx context.Context, rel string) bool {
	return f.count(f.effect(ctx, rel) != session.Deny)
}

func (f *filter) count(shown bool) bool {
	if !shown {
		f.hidden++
	}
	return shown
}

// note tells the model that files were left out, if any were.
func (f *filter) note() string {
	if f.hidden == 0 {
		return ""
	}
	return fmt.Sprintf("\n(Files left out, because reading them is denied or needs approval: %d.)", f.hidden)
}
