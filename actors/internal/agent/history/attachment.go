package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/media"
)

const (
	// imageBytes is about how much text takes the room of an image in a context.
	imageBytes = 5 << 10
	// pdfRatio is about how much larger a PDF is than the text that takes its room.
	pdfRatio = 10

	refusedReason = "the provider refused a request that held it"
)

func isPDF(f session.File) bool { return strings.HasPrefix(f.MIME, media.PDF) }

// isMedia reports whether f is an image or a PDF. Other files reach a model as text.
func isMedia(f session.File) bool {
	isImage := strings.HasPrefix(f.MIME, "image/") && !strings.HasPrefix(f.MIME, "image/svg")
	return f.Size() > 0 && (isImage || isPDF(f))
}

// weightOf returns about how many bytes of text take the room of f in a context.
func weightOf(f session.File) int {
	switch {
	case isPDF(f):
		return imageBytes + int(f.Size())/pdfRatio
	case isMedia(f):
		return imageBytes
	}
	return int(f.Size())
}

func nameOf(f session.File) string { return Clip(cmp.Or(f.Name, f.URI, f.MIME), maxCallBytes) }

// leftOutNote stands in for a file that the model does not get.
func leftOutNote(f session.File, reason string) string {
	return fmt.Sprintf("[The attached file %q was left out, because %s. You cannot see it.]", nameOf(f), reason)
}

// filterMedia returns m with a note in place of each image or PDF for which keep is false.
// It does not change what m shares with its caller.
func filterMedia(m session.Message, keep func(session.FilePosition, session.File) bool) session.Message {
	position := session.FilePosition{Seq: m.Seq}
	filter := func(files []session.File) (kept []session.File, notes []string) {
		for _, f := range files {
			if !isMedia(f) || keep(position, f) {
				kept = append(kept, f)
			} else {
				notes = append(notes, leftOutNote(f, refusedReason))
			}
			position.Index++
		}
		return kept, notes
	}
	if kept, notes := filter(m.Input.Files); notes != nil {
		m.Input.Files = kept
		m.Input.Text += "\n\n" + strings.Join(notes, "\n")
	}
	for i, p := range m.Parts {
		if p.Result == nil {
			continue
		}
		if kept, notes := filter(p.Result.Files); notes != nil {
			result := *p.Result
			result.Files = kept
			result.Output = slices.Concat(result.Output, notes)
			m.Parts = slices.Clone(m.Parts)
			m.Parts[i].Result = &result
		}
	}
	return m
}

// leaveOut returns m with notes in place of the attachments that are left out.
func (r Reader) leaveOut(m session.Message) session.Message {
	if len(r.LeftOut) == 0 {
		return m
	}
	return filterMedia(m, func(p session.FilePosition, _ session.File) bool { return !p.In(r.LeftOut) })
}

// Attachments returns the images and PDFs of the context that are not left out, oldest first.
func (r Reader) Attachments() ([]lifecycle.Attachment, error) {
	start, err := r.start()
	if err != nil {
		return nil, err
	}
	var list []lifecycle.Attachment
	collect := func(m session.Message) bool {
		filterMedia(m, func(p session.FilePosition, f session.File) bool {
			if !m.Discarded && !p.In(r.LeftOut) {
				list = append(list, lifecycle.Attachment{FilePosition: p, Name: nameOf(f)})
			}
			return true
		})
		return true
	}
	for _, m := range start.prompts {
		collect(m)
	}
	err = r.Source.RecentTranscript(r.State, nil, start.from, collect)
	return list, err
}
