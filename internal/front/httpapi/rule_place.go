package httpapi

import "context"

// mayUseLocation returns why the caller, who is a member, may not use the directory that a request names.
func (s *Server) mayUseLocation(ctx context.Context, dir string) error {
	if dir == "" {
		return nil // Their default is theirs.
	}
	return nameLocation(dir, s.placeAt(ctx, dir).Check())
}

// mayUseWorkspace returns why the caller, who is a member, may not use a managed workspace.
func (s *Server) mayUseWorkspace(ctx context.Context, id string) error {
	return s.host.Workspaces.CheckOwner(ctx, id)
}
