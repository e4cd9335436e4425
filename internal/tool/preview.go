package tool

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/linediff"
)

// maxPreviewPatch bounds the diff in an approval. Past it, the approval shows the
// call's own text in full: a write's new content, or an edit's arguments.
const maxPreviewPatch = 256 << 10

// ErrChangedSincePreview is the result of a call that would not do what a person approved.
var ErrChangedSincePreview = failf(
	"The call did not run, because its file or its command changed while it waited for approval. " +
		"Check the current state, and call the tool again if that is still right.")

// previewPath is the preview of a tool that only looks at t.
func (t *target) previewPath(_ context.Context, p *session.Preview) (version string, err error) {
	p.Path = t.real
	return "", nil
}

// previewChange returns the content of a file that is to be changed, and its
// version. With no file, or one that cannot be loaded, ok is false.
func (t *target) previewChange(p *session.Preview) (content []byte, version string, ok bool) {
	p.Path = t.real
	t.previewed = true
	if t.info == nil {
		return nil, "missing", false
	}
	content, err := t.load()
	if err != nil {
		return nil, fmt.Sprint(t.info.Size(), t.info.ModTime().UnixNano()), false
	}
	return content, fmt.Sprintf("%x", sha256.Sum256(content)), true
}

func previewWrite(t *target, content string, p *session.Preview) (version string) {
	raw, version, ok := t.previewChange(p)
	before := string(raw)
	isText := ok && utf8.ValidString(before) && !linediff.IsBinary(before)
	var diff session.FileDiff
	complete := false
	if isText {
		var cut bool
		diff, cut = linediff.Text(t.name(), before, content, maxPreviewPatch)
		complete = !cut
	}
	if !complete {
		diff, _ = linediff.Text(t.name(), "", content, math.MaxInt)
	}
	if t.info == nil {
		diff.Status = "added"
	}
	p.Files = []session.FileDiff{diff}
	p.Replaces = t.info != nil
	p.OldOmitted = p.Replaces && !complete
	return version
}

// previewEdit gives no diff for an edit that is going to fail. Failing now would
// tell the model about a file that it may not be allowed to read.
func previewEdit(ctx context.Context, t *target, args editArgs, p *session.Preview) (version string) {
	raw, version, ok := t.previewChange(p)
	if !ok {
		return version
	}
	r, err := revise(ctx, t.name(), raw, args)
	if err != nil {
		return version
	}
	diff, cut := linediff.Text(t.name(), r.before, r.after(), maxPreviewPatch)
	if cut {
		return version
	}
	p.Files = []session.FileDiff{diff}
	return "" // The rest of the file may change, as long as the diff does not.
}
