package node

import (
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/workspace"
)

// WorkspaceOf returns the managed workspace of the session that is in these lists, or "".
func WorkspaceOf(scopes []string) string { return workspace.ManagedID(store.Directory(scopes)) }
