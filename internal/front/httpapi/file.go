package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/files"
)

const defaultMatches = 50

func fileRoutes() []route {
	read := rawRoute(locationUser, "GET /api/fs/read/{path...}", "fs.read",
		"Read a file inside a location; ranges and conditions work", (*Server).readFile)
	read.download = true
	return []route{
		jsonRoute(locationUser, "GET /api/fs/list", "fs.list", "List a directory's children", (*Server).listFiles),
		jsonRoute(locationUser, "GET /api/fs/find", "fs.find", "Find files by name, the best match first", (*Server).findFiles),
		read,
	}
}

type listing struct {
	atLocation
	Path string `query:"path" doc:"Absolute, or relative to the location, which is the default."`
}

type search struct {
	atLocation
	Query string `query:"query" doc:"Letters that the path holds in this order, in any case."`
	Type  string `query:"type" enum:"file,directory"`
	Limit uint64 `query:"limit" min:"1" max:"1000" doc:"The default is 50."`
}

type inFile struct {
	atLocation
	Path string `path:"path"`
}

func (s *Server) listFiles(ctx context.Context, in listing) (reply protocol.Located[[]protocol.FileEntry], err error) {
	at, err := s.open(ctx, in.atLocation)
	if err != nil {
		return reply, err
	}
	defer at.release()
	paths, err := workspace.ReadOrFail(ctx, at.Directory, func() ([]string, error) {
		return files.List(at.Directory, s.offer.Checkouts.Local(in.Path), at.place.Reach)
	})
	if err != nil {
		return reply, noFile(in.Path, err)
	}
	return located(at.shown, each(paths, fileEntryOf)), nil
}

func (s *Server) findFiles(ctx context.Context, in search) (reply protocol.Located[[]protocol.FileEntry], err error) {
	at, err := s.open(ctx, in.atLocation)
	if err != nil {
		return reply, err
	}
	defer at.release()
	query := files.Query{
		Text:  in.Query,
		Files: in.Type != "directory",
		Dirs:  in.Type != "file",
		Limit: cmp.Or(int(in.Limit), defaultMatches),
	}
	paths, err := workspace.ReadOrFail(ctx, at.Directory, func() ([]string, error) {
		return files.Find(ctx, at.Location, at.place.Reach, query)
	})
	if err != nil && ctx.Err() != nil {
		return reply, ctx.Err()
	}
	if err != nil {
		return reply, noFile(at.shown.Directory, err)
	}
	return located(at.shown, each(paths, fileEntryOf)), nil
}

func (s *Server) readFile(w http.ResponseWriter, r *http.Request, in inFile) error {
	p, at, err := s.profileAt(r.Context(), in.atLocation)
	if err != nil {
		return err
	}
	defer at.release()
	configs := each(p.Documents, func(d profile.Document) string { return d.Path })
	sandbox := at.place.Sandboxes().Clients(at.Location)
	type opened struct {
		file *os.File
		info fs.FileInfo
	}
	// A file that opens after the request has given up is closed by the garbage collector.
	found, err := workspace.ReadOrFail(r.Context(), at.Directory, func() (opened, error) {
		file, info, err := files.Open(at.Directory, s.offer.Checkouts.Local(in.Path), at.place.Reach, configs, sandbox.CheckRead)
		return opened{file, info}, err
	})
	if err != nil {
		return noFile(in.Path, err)
	}
	file := found.file
	info := found.info
	defer file.Close()
	// An HTML file of the workspace must not run scripts on this origin, where the browser sends the password.
	w.Header().Set("Content-Security-Policy", "sandbox")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("ETag", fmt.Sprintf(`"%x-%x"`, info.Size(), info.ModTime().UnixNano()))
	if strings.Contains(r.Header.Get("Range"), ",") {
		r.Header.Del("Range") // Several ranges get the whole file.
	}
	content := io.NewSectionReader(file, 0, info.Size())
	http.ServeContent(deadlineWriter{w, s.timeouts.write}, r, info.Name(), info.ModTime(), content)
	return nil
}

// deadlineWriter gives each write its own deadline.
type deadlineWriter struct {
	http.ResponseWriter
	timeout time.Duration
}

func (w deadlineWriter) Write(b []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(w.timeout))
	return w.ResponseWriter.Write(b)
}

func noFile(path string, cause error) error {
	if errors.Is(cause, workspace.ErrHung) {
		return cause
	}
	message := fmt.Sprintf("Cannot read %.300q: %.500v", path, cause)
	if errors.Is(cause, files.ErrTooMany) {
		return invalid(protocol.KindQuery, message)
	}
	if errors.Is(cause, files.ErrRefused) || errors.Is(cause, fs.ErrPermission) {
		return refusal(http.StatusForbidden, protocol.TagForbidden, message)
	}
	return &protocol.Error{Status: http.StatusNotFound, Tag: protocol.TagFileNotFound, Message: message, Path: path}
}

func fileEntryOf(path string) protocol.FileEntry {
	if strings.HasSuffix(path, "/") {
		return protocol.FileEntry{Path: path, Type: "directory"}
	}
	return protocol.FileEntry{Path: path, Type: "file"}
}
