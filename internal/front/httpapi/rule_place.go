package httpapi

import "context"

// mayUseLocation returns why the caller, who is a member, may not use a directory.
// It is not built yet, and refuses nobody.
func (s *Server) mayUseLocation(context.Context, string) error { return nil }

// mayUseWorkspace returns why the caller, who is a member, may not use a managed workspace.
// It is not built yet, and refuses nobody.
func (s *Server) mayUseWorkspace(context.Context, string) error { return nil }
