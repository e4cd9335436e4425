package tool

import (
	"context"
	"io"
	"os"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/media"
)

// mediaType returns the type of an open file that is an image or a PDF, and otherwise "".
func mediaType(f *os.File) string {
	head := make([]byte, media.HeadBytes)
	n, _ := f.ReadAt(head, 0) // Reading it as text reports an error.
	return media.Type(head[:n])
}

// readMedia returns the image or PDF in f, which has the given type and size.
func readMedia(ctx context.Context, env *Env, t *target, f *os.File, kind string, size int64) (session.Result, error) {
	if size > media.MaxBytes {
		return session.Result{}, failf("%s has %d bytes, and an image or a PDF may have %d MiB. "+
			"Make a smaller copy, or extract its text, with a shell command.", t.name(), size, media.MaxBytes>>20)
	}
	if env.Reserve != nil {
		if err := env.Reserve(ctx, size); err != nil {
			return session.Result{}, err
		}
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(f, data); err != nil {
		return session.Result{}, fileError(t.name(), err)
	}
	return mediaResult("Read", session.File{Name: t.name(), MIME: kind, Data: data}, truncation{})
}

// mediaResult returns a file, after a line that says what was done with it.
func mediaResult(verb string, f session.File, metadata any) (session.Result, error) {
	what := " image "
	if f.MIME == media.PDF {
		what = " PDF "
	}
	result, err := textResult(verb+what+f.Name, metadata)
	result.Files = []session.File{f}
	return result, err
}
