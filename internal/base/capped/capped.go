// Package capped collects output up to a limit, and never keeps more.
package capped

import "bytes"

// Buffer is a buffer that fails once it is full.
type Buffer struct {
	// kept is not embedded, since [io.Copy] would use its ReadFrom and pass the limit.
	kept bytes.Buffer
	room int
}

// NewBuffer returns a buffer that takes up to limit bytes.
func NewBuffer(limit int) *Buffer { return &Buffer{room: limit} }

// Write keeps p, or returns [bytes.ErrTooLarge] if this or an earlier write did not fit.
func (b *Buffer) Write(p []byte) (int, error) {
	b.room -= len(p)
	if b.Overflowed() {
		return 0, bytes.ErrTooLarge
	}
	return b.kept.Write(p)
}

// Overflowed reports whether a write did not fit.
func (b *Buffer) Overflowed() bool { return b.room < 0 }

// String returns what was kept.
func (b *Buffer) String() string { return b.kept.String() }
