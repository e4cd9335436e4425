package httpapi

import (
	"context"
	"net/http"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/ops/backup"
)

func backupRoute() route {
	rt := rawRoute(admins, "GET /api/troupe/backup", "troupe.backup", "Download a backup of all sessions", (*Server).sendBackup)
	rt.download = true
	return rt
}

// sendBackup answers 200 before it knows whether the backup will succeed. The file itself
// records whether it is complete.
func (s *Server) sendBackup(w http.ResponseWriter, r *http.Request, _ none) error {
	if s.lifetime.Err() != nil {
		return errClosing
	}
	out := s.newStream(w, r)
	defer out.close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	if err := s.host.Backups.Backup(out.ctx, rawStream{out}); err != nil {
		s.log.Warn("a backup was not finished", zap.String("client", r.RemoteAddr), zap.Error(err))
		panic(http.ErrAbortHandler) // A client that does not check the file, such as curl, must see a failure.
	}
	return nil
}

// rawStream writes plain bytes with a stream's deadlines, and without event framing or
// heartbeats.
type rawStream struct{ *stream }

func (s rawStream) Write(p []byte) (int, error) {
	s.write(p)
	s.flush()
	if err := context.Cause(s.ctx); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (s *Server) verify(out *stream, _ none) error {
	send := func(step backup.Step) {
		out.write(appendFrame(nil, step))
		out.flush()
	}
	out.start()
	out.flush()
	progress := backup.Paced(func(p backup.Progress) { send(backup.Step{Progress: &p}) })
	report, err := s.host.Backups.Verify(out.ctx, progress)
	if err != nil {
		send(backup.Step{Error: err.Error()})
	} else {
		send(backup.Step{Report: &report})
	}
	return nil
}
