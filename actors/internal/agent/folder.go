package agent

import (
	"context"
	"path/filepath"
	"slices"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/internal/workspace"
)

// folderInstructions returns the AGENTS.md files that apply to a path which the call has read,
// and that the model's context lacks. The transcript is the only record of those that it has,
// so a compaction, a revert, a fork and a restart need no care.
func (c *call) folderInstructions(ctx context.Context, path string) []session.FolderInstructions {
	dir := c.Workspace.Directory
	files, err := workspace.Read(ctx, dir, func() ([]string, error) { return c.offered.AgentsFilesFor(path), nil })
	files = slices.DeleteFunc(files, c.mayNotRead)
	if err != nil || len(files) == 0 {
		return nil // Only a cancel fails it.
	}
	known, err := c.reader().FolderInstructions()
	if err != nil {
		c.Log.Warn("a folder's instructions may be repeated", zap.String("session", c.Owner.Session), zap.Error(err))
	}
	used := 0
	for _, k := range known {
		used += len(k.Text)
		files = slices.DeleteFunc(files, func(file string) bool { return file == k.Path })
	}
	added, _ := workspace.Read(ctx, dir, func() (added []session.FolderInstructions, _ error) {
		for _, file := range files {
			if text := c.offered.FolderInstructions(file, used); text != "" {
				added = append(added, session.FolderInstructions{Path: file, Text: c.Secrets.Redact(text)})
				used += len(text)
			}
		}
		return added, nil
	})
	return added
}

// mayNotRead reports whether the call's own rules deny a file of the workspace.
func (c *call) mayNotRead(file string) bool {
	root := c.offered.Location.Root
	rel, _ := filepath.Rel(root, file) // It is inside.
	effect, _ := c.rules.Evaluate(nil, permission.Access{Action: "read", Resources: []string{rel}, Roots: []string{root}})
	return effect == session.Deny
}
