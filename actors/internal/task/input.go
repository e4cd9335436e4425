package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

const (
	// maxInlineBytes is the largest content that is kept in its task's record, which is
	// written again at each step.
	maxInlineBytes = 2 << 10
	// pieceBytes of content fit a record in base64.
	pieceBytes = 256 << 10
)

// content is the part of a task that may be large.
type content struct {
	Prompt string               `json:"prompt,omitempty"`
	Files  []session.Attachment `json:"files,omitempty"`
	Schema json.RawMessage      `json:"schema,omitempty"`
}

func (c content) prompt(id, command string) session.Prompt {
	p := session.Prompt{ID: id, Text: c.Prompt, Command: command}
	for _, file := range c.Files {
		p.Files = append(p.Files, session.File{URI: file.URI, Name: file.Name})
	}
	return p
}

// input says where the JSON of a task's content is: here, or in pieces.
type input struct {
	Inline json.RawMessage `json:"inline,omitempty"`
	Digest string          `json:"digest,omitempty"`
	Pieces int             `json:"pieces,omitempty"`
}

func inputOf(text []byte) input {
	if len(text) <= maxInlineBytes {
		return input{Inline: text}
	}
	return input{Digest: digest(text), Pieces: (len(text) + pieceBytes - 1) / pieceBytes}
}

// pieceKey names a piece by its content, so that a submission which is repeated leaves no others.
func (t *task) pieceKey(i int) string {
	return fmt.Sprintf("%s/%s/%d", keyOf(t.TaskRef), t.Spec.Input.Digest, i)
}

// putContent must come before the task's record.
func (s *Service) putContent(ctx context.Context, d *draft) error {
	if d.Spec.Input.Pieces == 0 {
		return nil
	}
	for i, piece := range slices.Collect(slices.Chunk(d.content, pieceBytes)) {
		if _, _, err := s.pieces.Create(ctx, d.pieceKey(i), piece); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) contentOf(t *task) (c content, err error) {
	text := slices.Clone(t.Spec.Input.Inline)
	for i := range t.Spec.Input.Pieces {
		piece, err := s.pieces.Get(t.pieceKey(i))
		if errors.Is(err, session.ErrNotFound) {
			return c, fmt.Errorf("%w: the task's prompt is lost", persistence.ErrCorrupt)
		}
		if err != nil {
			return c, err
		}
		text = append(text, piece.Value...)
	}
	err = json.Unmarshal(text, &c)
	return c, err
}

// freeContent deletes the pieces of t, unless they are those of kept too. kept may be nil.
func (s *Service) freeContent(ctx context.Context, t, kept *task) error {
	if kept != nil && kept.Spec.Input.Digest == t.Spec.Input.Digest {
		return nil
	}
	for i := range t.Spec.Input.Pieces {
		if err := s.pieces.Delete(ctx, t.pieceKey(i), nil); err != nil {
			return err
		}
	}
	return nil
}
