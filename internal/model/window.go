package model

import (
	"cmp"

	"github.com/troupe/troupe/actors/session"
)

// MediaLoad measures the images and PDFs of one request.
type MediaLoad struct {
	// Files counts both kinds.
	Files, PDFs int
	// Bytes are those in base64.
	Bytes int
}

// defaultMaxMedia is what Anthropic takes, with room for text in its request of 32 MB. OpenAI takes more.
var defaultMaxMedia = MediaLoad{Files: 100, PDFs: 100, Bytes: 26 << 20}

func (e *Endpoint) maxMedia() MediaLoad {
	own := e.Quirks.MaxMedia
	return MediaLoad{
		Files: cmp.Or(own.Files, defaultMaxMedia.Files),
		PDFs:  cmp.Or(own.PDFs, defaultMaxMedia.PDFs),
		Bytes: cmp.Or(own.Bytes, defaultMaxMedia.Bytes),
	}
}

func (l *MediaLoad) add(other MediaLoad, times int) {
	l.Files += other.Files * times
	l.PDFs += other.PDFs * times
	l.Bytes += other.Bytes * times
}

// over reports whether l is more than the given part of limit.
func (l MediaLoad) over(limit MediaLoad, part int) bool {
	return l.Files > limit.Files/part || l.PDFs > limit.PDFs/part || l.Bytes > limit.Bytes/part
}

// mediaWindow follows the latest images and PDFs of a history, as many as a request may hold.
// Where it starts depends only on the history, so it is the same after a restart.
type mediaWindow struct {
	// start counts the files before the window, and omitted those that the history has as notes.
	start, omitted int
	files          []MediaLoad
	total          MediaLoad
	// latest counts the files of the message that is being added.
	latest int
}

// add counts m, and reports whether it is to be sent.
func (w *mediaWindow) add(m media) bool {
	load := MediaLoad{Files: 1, Bytes: m.encodedLen()}
	if m.kind == pdfType {
		load.PDFs = 1
	}
	w.files = append(w.files, load)
	w.total.add(load, 1)
	w.latest++
	return w.start+len(w.files) > w.omitted
}

// endMessage moves the window on if it is over the limit. Each move breaks the provider's
// cache, so it makes room for many more files, but not at the cost of the latest message.
func (w *mediaWindow) endMessage(limit MediaLoad) {
	if w.total.over(limit, 1) {
		for w.total.over(limit, 1) || (w.total.over(limit, 2) && len(w.files) > w.latest) {
			w.total.add(w.files[0], -1)
			w.files = w.files[1:]
			w.start++
		}
	}
	w.latest = 0
}

// Overfull reports whether the history has more images and PDFs than a request may hold.
// The caller must then pass all of its messages to [Conversation.Set].
func (c *Conversation) Overfull() bool { return c.window.start > c.window.omitted }

// Set encodes the history anew, with notes in place of the oldest images and PDFs if there
// are too many. messages must begin with all that have been added.
func (c *Conversation) Set(messages []session.Message) {
	c.history = history{}
	c.callIDs = nil
	c.mediaBytes = 0
	c.mediaTokens = 0
	c.window = mediaWindow{omitted: c.window.start}
	for _, m := range messages {
		c.Add(m)
	}
	if c.Overfull() { // This pass has found where the window starts, so the next is the last.
		c.Set(messages)
	}
}
