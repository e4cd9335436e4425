package op

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
)

const (
	// maxCommandBytes bounds a user's shell command, which waits in the session's state.
	maxCommandBytes = 64 << 10
	// MaxLabelBytes bounds the names, descriptions and mentions of one prompt together.
	// Unlike its text and files, they never move out of its event into blobs.
	MaxLabelBytes = 1 << 20
)

// NewPrompt checks p, and returns the request that admits it. Its text and metadata
// may have maxBytes together.
func NewPrompt(p session.Prompt, maxBytes int) (Prompt, error) {
	fresh := p.ID == ""
	if fresh {
		p.ID = ids.New("msg_")
	}
	p.Delivery = cmp.Or(p.Delivery, session.Steer)
	if err := checkPrompt(&p, maxBytes); err != nil {
		return Prompt{}, err
	}
	request := Prompt{
		Fresh:   fresh,
		Command: p.Command,
		Admitted: session.Admitted{
			Item:     p.ID,
			Kind:     p.Kind,
			Delivery: p.Delivery,
			Wake:     !p.AdmitOnly,
			Input: session.Input{
				Text:        strings.ToValidUTF8(p.Text, "\uFFFD"),
				Files:       p.Files,
				Agents:      p.Agents,
				Skills:      p.Skills,
				Description: p.Description,
				Metadata:    bytes.Clone(p.Metadata),
			},
		},
	}
	request.Digest = digest(request)
	return request, nil
}

func checkPrompt(p *session.Prompt, maxBytes int) error {
	if err := CheckID("msg_", p.ID); err != nil {
		return err
	}
	if err := CheckDelivery(p.Delivery); err != nil {
		return err
	}
	if err := checkKind(p); err != nil {
		return err
	}
	if err := CheckMetadata(p.Metadata); err != nil {
		return err
	}
	if err := CheckSize("the text of the prompt's names, descriptions and mentions", labelBytes(p), MaxLabelBytes); err != nil {
		return err
	}
	return CheckSize("the prompt", len(p.Text)+len(p.Metadata), maxBytes)
}

func checkKind(p *session.Prompt) error {
	switch p.Kind {
	case session.PromptItem:
		return nil
	case session.SyntheticItem, session.CompactionItem, session.MoveItem, session.ShellItem:
		if p.Command != "" || len(p.Files)+len(p.Agents)+len(p.Skills) > 0 {
			return fmt.Errorf("%w: an input of the kind %s takes no command and no attachments", session.ErrInvalid, p.Kind)
		}
		if p.Kind == session.ShellItem {
			return CheckSize("the command", len(p.Text), maxCommandBytes)
		}
		return nil
	}
	return fmt.Errorf("%w: unknown kind of input %.100q", session.ErrInvalid, p.Kind)
}

func labelBytes(p *session.Prompt) int {
	size := len(p.Description)
	for _, f := range p.Files {
		size += len(f.Name) + len(f.Description) + mentionBytes(f.Mention)
		if !strings.HasPrefix(f.URI, "data:") {
			size += len(f.URI)
		}
	}
	for _, r := range slices.Concat(p.Agents, p.Skills) {
		size += mentionBytes(r.Mention)
	}
	return size
}

func mentionBytes(m *session.Mention) int {
	if m == nil {
		return 0
	}
	return len(m.Text)
}
