package model

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"mime"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/splice"
)

const (
	pdfType = "application/pdf"
	// maxMessagesImage is the largest image, in base64, that every host of
	// Anthropic's models takes.
	maxMessagesImage = 5 << 20

	// Providers scale an image down to about imageTokens. A PDF costs that for
	// each page, and pageBytes is a guess at the size of one.
	imageTokens = 1600
	pageBytes   = 50 << 10
	// A large PDF more often has pictures than many pages. Without maxGuessedPages it would be
	// summarised away unseen. The provider's own count replaces the guess after one step.
	maxGuessedPages = 20
)

// content is a user message as any wire format may send it. Its text is empty
// only if it has media.
type content struct {
	text  string
	media []media
}

// media is an image or a PDF.
type media struct {
	name, kind string
	// data is a placeholder if the content is a blob.
	data []byte
	blob *session.Blob
	size int
}

// contentOf converts a user's input.
func (c *Conversation) contentOf(in session.Input) content {
	out := c.withFiles(in.Text, in.Files)
	if out.text == "" && out.media == nil {
		out.text = noText
	}
	return out
}

// withFiles joins a text and its files, and counts the tokens that their length does not
// show. A file that the endpoint cannot take as media becomes text.
func (c *Conversation) withFiles(text string, files []session.File) content {
	var out content
	var texts []string
	if !blank(text) {
		texts = append(texts, text)
	}
	for _, f := range files {
		m := media{name: cmp.Or(f.Name, f.URI, "attachment"), data: splice.Content(f), blob: f.Blob, size: int(f.Size())}
		m.kind, _, _ = mime.ParseMediaType(f.MIME)
		if note := m.asText(c.endpoint); note != "" {
			texts = append(texts, note)
			continue
		}
		inWindow := c.window.add(m)
		if !inWindow {
			texts = append(texts, fmt.Sprintf("The attached file %q is left out, to make room for later ones.", m.name))
			continue
		}
		out.media = append(out.media, m)
		c.mediaBytes += base64.StdEncoding.EncodedLen(len(m.data))
		c.mediaTokens += m.tokens()
	}
	out.text = strings.Join(texts, "\n\n")
	return out
}

// asText returns the text to send in place of m, or "" if e accepts m as it is.
func (m media) asText(e *Endpoint) string {
	image := m.kind == "image/png" || m.kind == "image/jpeg" || m.kind == "image/gif" || m.kind == "image/webp"
	switch {
	case m.size == 0:
		return fmt.Sprintf("The attached file %q is empty.", m.name)
	case image && e.NoImages, m.kind == pdfType && e.NoPDFs, m.kind == "image/gif" && e.Quirks.NoGIFs:
		return fmt.Sprintf("The attached file %q has the type %q, which this model cannot read.", m.name, m.kind)
	case image && (e.Protocol == Messages || e.Protocol == Converse) && m.encodedLen() > maxMessagesImage:
		return fmt.Sprintf("The attached image %q is too large for this model.", m.name)
	case (image || m.kind == pdfType) && m.encodedLen() > e.maxMedia().Bytes:
		return fmt.Sprintf("The attached file %q is too large for this model.", m.name)
	case image, m.kind == pdfType:
		return ""
	case m.blob != nil && (strings.HasPrefix(m.kind, "text/") || m.blob.Text):
		return fmt.Sprintf("<file name=%q>\n%s\n</file>", m.name, splice.Text(*m.blob))
	case m.blob != nil:
	// A binary blob.
	case strings.HasPrefix(m.kind, "text/"), utf8.Valid(m.data) && bytes.IndexByte(m.data, 0) < 0:
		return fmt.Sprintf("<file name=%q>\n%s\n</file>", m.name, m.data)
	}
	return fmt.Sprintf("The attached file %q has the type %q, which cannot be shown.", m.name, m.kind)
}

func (m media) encodedLen() int { return base64.StdEncoding.EncodedLen(m.size) }

func (m media) tokens() int {
	if m.kind == pdfType {
		return imageTokens * min(1+m.size/pageBytes, maxGuessedPages)
	}
	return imageTokens
}

// appendURI appends raw as it is, then m as a data URI in quotes.
func (m media) appendURI(b []byte, raw string) []byte {
	b = fmt.Appendf(b, `%s"data:%s;base64,`, raw, m.kind)
	return append(base64.StdEncoding.AppendEncode(b, m.data), '"')
}
