package httpapi

import (
	"encoding/base64"
	"encoding/json"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/front/protocol"
)

// maxHostPage is the longest page that a host returns.
const maxHostPage = 1000

// cursor is a position in a list, with the order and filters that are needed to continue from
// there.
type cursor struct {
	// ID and Updated are those of the entry beside the page.
	ID      string         `json:"id"`
	Updated session.Millis `json:"updated,omitempty"`
	// Ascending is the list's order, and Back says that the page lies before ID.
	Ascending bool          `json:"asc,omitempty"`
	Back      bool          `json:"back,omitempty"`
	Filter    sessionFilter `json:"filter,omitzero"`
}

// parseCursor reads a cursor of the list whose ids begin with prefix.
func parseCursor(text, prefix string) (c cursor, err error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return c, invalidCursor("Invalid cursor")
	}
	if err := json.Unmarshal(raw, &c); err != nil || !ids.Valid(prefix, c.ID) {
		return c, invalidCursor("Invalid cursor")
	}
	return c, nil
}

func (c cursor) encode() *string {
	raw, _ := json.Marshal(c) // strings and numbers always encode
	return new(base64.RawURLEncoding.EncodeToString(raw))
}

// oldestFirst is the order in which the page is read: away from the cursor.
func (c cursor) oldestFirst() bool { return c.Ascending != c.Back }

// pageOf returns the page of the entries that were read from c.
func pageOf[T any](c cursor, entries []T, position func(T) (string, session.Millis)) protocol.Page[T] {
	page := protocol.Page[T]{Data: entries}
	if len(entries) == 0 {
		return page
	}
	if c.Back {
		slices.Reverse(entries)
	}
	previous, next := c, c
	previous.Back = true
	next.Back = false
	previous.ID, previous.Updated = position(entries[0])
	next.ID, next.Updated = position(entries[len(entries)-1])
	page.Cursor = protocol.Cursors{Previous: previous.encode(), Next: next.encode()}
	return page
}
