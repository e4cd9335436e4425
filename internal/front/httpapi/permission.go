package httpapi

import (
	"context"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

func permissionRoutes() []route {
	const one = "/api/session/{sessionID}/permission/{requestID}"
	return []route{
		jsonRoute(sessionOwner, "GET /api/session/{sessionID}/permission", "session.permission.list",
			"List a session's open permission requests", (*Server).listPermissions),
		jsonRoute(sessionOwner, "GET "+one, "session.permission.get", "Get an open permission request", (*Server).getPermission),
		noContentRoute(sessionOwner, "POST "+one+"/reply", "session.permission.reply",
			"Approve or reject a call", (*Server).replyPermission),
		jsonRoute(locationUser, "GET /api/permission/request", "permission.request.list",
			"List a location's open permission requests", (*Server).locatePermissions),
		jsonRoute(ownOnly, "GET /api/permission/saved", "permission.saved.list", "List saved approvals", (*Server).listSaved),
		noContentRoute(ownOnly, "DELETE /api/permission/saved/{id}", "permission.saved.remove",
			"Delete a saved approval", (*Server).removeSaved),
	}
}

type inPermission struct {
	inSession
	Request string `path:"requestID" prefix:"per"`
}

type permissionReply struct {
	inPermission
	Body protocol.PermissionReply
}

type savedQuery struct {
	Project string `query:"projectID"`
}

type inSaved struct {
	ID string `path:"id"`
}

func (s *Server) listPermissions(ctx context.Context, in inSession) (protocol.Data[[]protocol.Permission], error) {
	status, err := s.host.Status(ctx, in.Session)
	return data(permissionsOf(status.Requests)), err
}

func (s *Server) getPermission(ctx context.Context, in inPermission) (protocol.Data[protocol.Permission], error) {
	request, answer, err := s.host.Request(ctx, in.Session, in.Request)
	if answer != nil {
		err = session.ErrSettled
	}
	return data(permissionOf(request)), err
}

func (s *Server) replyPermission(ctx context.Context, in permissionReply) error {
	return s.host.Answer(ctx, in.Session, in.Request, session.Answer{Decision: in.Body.Decision, Feedback: in.Body.Message})
}

func (s *Server) locatePermissions(ctx context.Context, in atLocation) (protocol.Located[[]protocol.Permission], error) {
	return requestsAt(ctx, s, in, permissionsOf)
}

func requestsAt[T any](
	ctx context.Context, s *Server, in atLocation, convert func([]session.Request) T,
) (protocol.Located[T], error) {
	location, err := s.resolve(ctx, in)
	if err != nil {
		return protocol.Located[T]{}, err
	}
	requests, err := s.host.Requests(ctx, location.Directory)
	return located(location, convert(requests)), err
}

func (s *Server) listSaved(ctx context.Context, in savedQuery) (protocol.Data[[]protocol.SavedPermission], error) {
	approvals, err := s.host.Approvals(ctx, in.Project)
	return data(each(approvals, func(a session.Approval) protocol.SavedPermission {
		return protocol.SavedPermission{
			ID:        a.ID,
			User:      a.User,
			ProjectID: a.Project,
			Action:    a.Action,
			Resource:  a.Resource,
			Time:      protocol.SavedTime{Created: a.Created, Updated: a.Created},
		}
	})), err
}

func (s *Server) removeSaved(ctx context.Context, in inSaved) error {
	return s.host.RemoveApproval(ctx, in.ID)
}

func permissionsOf(requests []session.Request) []protocol.Permission {
	return each(slices.DeleteFunc(slices.Clone(requests), isForm), permissionOf)
}
