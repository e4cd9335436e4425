package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/identity"
)

const (
	// maxUploads bounds the bodies that are on disk because memory cannot hold them.
	maxUploads = 4
	// An upload is read in pieces of uploadPiece bytes. Each has as long to arrive as a whole
	// ordinary body.
	uploadPiece = 1 << 20
)

var (
	errTooManyUploads = fmt.Errorf("%w: %d large imports are under way", session.ErrLimit, maxUploads)
	errOwnUpload      = fmt.Errorf("%w: a member may have one large import under way", session.ErrLimit)
)

// withUpload calls use with the whole body of an upload route's request, which it may
// read more than once.
func (s *Server) withUpload(w http.ResponseWriter, r *http.Request, use func(*io.SectionReader) error) error {
	body := bodyOf(r)
	if body.rest == nil {
		return use(io.NewSectionReader(bytes.NewReader(body.text), 0, int64(len(body.text))))
	}
	w.Header().Set("Connection", "close") // so that a refusal does not wait for the rest
	if caller := identity.From(r.Context()); caller.Member() {
		_, busy := s.uploaders.LoadOrStore(caller.User, nil)
		if busy {
			return errOwnUpload
		}
		defer s.uploaders.Delete(caller.User)
	}
	running := s.uploads.Add(1)
	defer s.uploads.Add(-1)
	if running > maxUploads {
		return errTooManyUploads
	}
	file, err := unnamedFile(s.host.UploadDir)
	if err != nil {
		return uploadFailure(err)
	}
	defer file.Close()
	size, err := s.spool(w, file, body)
	if err != nil {
		return err
	}
	// Claim memory for the messages that are decoded at one time.
	claim, err := s.inFlight.Await(r.Context(), inflight.Body, size)
	if err != nil {
		return err
	}
	defer claim.Release()
	return use(io.NewSectionReader(file, 0, size))
}

// spool copies a body to a file. Its only limit is the disk's reserve.
func (s *Server) spool(w http.ResponseWriter, file *os.File, body *bufferedBody) (size int64, err error) {
	size = int64(len(body.text))
	_, err = file.Write(body.text)
	body.release()
	control := http.NewResponseController(w)
	for err == nil {
		if err := s.host.Ready(); err != nil {
			return 0, err
		}
		_ = control.SetReadDeadline(time.Now().Add(s.timeouts.body))
		var n int64
		// The file's own ReadFrom would make the client's errors look like the disk's.
		n, err = io.CopyN(struct{ io.Writer }{file}, body.rest, uploadPiece)
		size += n
	}
	if _, disk := errors.AsType[*os.PathError](err); disk {
		return 0, uploadFailure(err)
	}
	if !errors.Is(err, io.EOF) {
		return 0, s.bodyError(err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return size, nil
}

func uploadFailure(err error) error {
	return fmt.Errorf("%w: cannot keep the body on the data folder's disk: %w", session.ErrUnavailable, err)
}

// unnamedFile returns a file on dir's disk that is gone once it is closed.
func unnamedFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "upload-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
