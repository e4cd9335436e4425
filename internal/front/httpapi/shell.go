package httpapi

import (
	"context"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

func shellRoutes() []route {
	return []route{jsonRoute("GET /api/shell", "shell.list",
		"List the background jobs of a location's sessions", (*Server).listShells)}
}

func (s *Server) listShells(ctx context.Context, in atLocation) (reply protocol.Located[[]protocol.Shell], err error) {
	l, err := s.resolve(in)
	if err != nil {
		return reply, err
	}
	jobs, err := s.host.Jobs(ctx, l.Directory)
	return located(l, each(jobs, func(job session.SessionJob) protocol.Shell {
		shell := protocol.Shell{
			ID:       "sh_" + job.ID,
			Status:   "running",
			Command:  job.Command,
			Cwd:      l.Directory,
			Metadata: protocol.ShellOwner{Session: job.Session, Call: job.Call},
			Time:     protocol.ShellTime{Started: job.Started},
		}
		if job.Awaited {
			shell.File = s.host.JobLog(job.Session, job.ID)
		}
		return shell
	})), err
}
