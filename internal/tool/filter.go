package tool

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

// A filter hides the files below a directory that the read tool would not show the model.
// A search cannot stop to ask for approval, so it leaves such files out and counts them.
type filter struct {
	env *Env
	dir *target
	// granted holds the permissions that the call got for the directory as a whole.
	granted []permission.Access
	hidden  int
}

// effect returns the strictest effect that a read of the file at rel would meet.
func (f *filter) effect(ctx context.Context, rel string) session.Effect {
	file := f.dir.below(rel)
	strictest := session.Allow
	for _, access := range append(file.externalAccess(false), file.readAccess()) {
		for _, whole := range f.granted {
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

// admitContent lets a file be searched if reading it needs no approval. Otherwise it counts
// the file as hidden and returns false.
func (f *filter) admitContent(ctx context.Context, rel string) bool {
	if f.effect(ctx, rel) != session.Allow {
		f.hidden++
		return false
	}
	return true
}

// admitName lets a file be listed unless reading it is denied, in which case it counts the
// file as hidden. A file that needs approval is listed, so that the model can ask to read it.
func (f *filter) admitName(ctx context.Context, rel string) bool {
	if f.effect(ctx, rel) == session.Deny {
		f.hidden++
		return false
	}
	return true
}

// note tells the model that files were left out, if any were.
func (f *filter) note() string {
	if f.hidden == 0 {
		return ""
	}
	return fmt.Sprintf("\n(Files left out, because reading them is denied or needs approval: %d.)", f.hidden)
}
