package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/base/media"
)

const (
	// maxResultFiles bounds the images and PDFs of one result, and maxResultFileBytes their total.
	maxResultFiles     = 20
	maxResultFileBytes = 18 << 20
	maxFileName        = 1024
)

// reserve is the call's [tool.Env.Reserve].
func (c *call) reserve(ctx context.Context, bytes int64) (err error) {
	c.claim, err = c.InFlight.Await(ctx, inflight.Loaded, bytes)
	return err
}

// storeFiles fits a result's files to what providers take, and moves the large ones into
// blobs. A note takes the place of a file that cannot be sent.
func (c *call) storeFiles(ctx context.Context, r session.Result) session.Result {
	given := r.Files
	r.Files = nil
	note := func(format string, args ...any) {
		r.Output = append(slices.Clip(r.Output), fmt.Sprintf(format, args...))
	}
	room := maxResultFileBytes
	for i, f := range given[:min(len(given), maxResultFiles)] {
		name := c.Secrets.Redact(cmp.Or(f.Name, fmt.Sprint("file ", i+1)))
		name = strings.ToValidUTF8(name[:min(len(name), maxFileName)], "")
		fitted, err := c.fitFile(ctx, f.Data, room)
		if err == nil {
			f, err = c.Transcript.PutFile(c.Owner, session.File{Name: name, MIME: fitted.Type, Data: fitted.Data})
		}
		if err != nil {
			note("[%q is not shown: %v.]", name, err)
			continue
		}
		if from, to := fitted.From, fitted.To; from != to {
			note("[%q is scaled down from %d × %d to %d × %d pixels.]", name, from.X, from.Y, to.X, to.Y)
		}
		room -= len(fitted.Data)
		r.Files = append(r.Files, f)
	}
	if len(given) > maxResultFiles {
		note("[Only the first %d of the result's %d files are shown.]", maxResultFiles, len(given))
	}
	return r
}

func (c *call) fitFile(ctx context.Context, data []byte, room int) (media.File, error) {
	fitted, err := media.Fit(ctx, data, c.ceilings().Images)
	if err != nil {
		return fitted, err
	}
	if len(fitted.Data) > room {
		return fitted, fmt.Errorf("a result's files may have %d MiB in all", maxResultFileBytes>>20)
	}
	return fitted, fitted.Verify(ctx) // A model that is told can make the image again.
}
