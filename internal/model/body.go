package model

import (
	"errors"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/splice"
)

// setBody sets the body of req to the pieces. Blobs that they refer to are read while
// the request is sent.
func setBody(req *http.Request, pieces [][]byte, open splice.Opener) (err error) {
	if slices.ContainsFunc(pieces, splice.Holds) {
		document := splice.Parse(pieces...)
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(storedReader{document.Reader(open)}), nil }
		// Some providers refuse a body that does not state its length.
		req.ContentLength, err = document.Size(open)
		if err != nil {
			return storageFailure(err)
		}
	} else {
		req.GetBody = func() (io.ReadCloser, error) {
			buffers := net.Buffers(slices.Clone(pieces))
			return io.NopCloser(&buffers), nil
		}
		for _, piece := range pieces {
			req.ContentLength += int64(len(piece))
		}
	}
	req.Body, err = req.GetBody()
	return err
}

// storedReader marks read errors as storage failures, so that an unreadable blob
// is not mistaken for a lost connection.
type storedReader struct{ io.Reader }

func (r storedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, storageFailure(err)
	}
	return n, err
}

func storageFailure(err error) *Error {
	failure := permanent(session.FailureStorage, "An attachment cannot be read: %v", err)
	failure.Retryable = errors.Is(err, session.ErrUnavailable)
	return failure
}
