package httpapi

import (
	"encoding/json"
	"strconv"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
)

// add appends the live frames of e.
func (f *frames) add(e session.Event) {
	for _, n := range translate(e) {
		f.addEvent(e, n)
	}
}

func (f *frames) addEvent(e session.Event, n apiEvent) {
	before := len(f.text)
	f.text = appendEvent(f.text, e, n)
	f.infos = append(f.infos, frameInfo{kind: n.kind, size: len(f.text) - before})
}

func appendID(b []byte, seq uint64) []byte {
	return append(strconv.AppendUint(append(b, "id: "...), seq, 10), '\n')
}

func appendFrame(b []byte, v any) []byte {
	return append(appendJSON(append(b, "data: "...), v), "\n\n"...)
}

func appendJSON(b []byte, v any) []byte {
	text, _ := json.Marshal(v) // This cannot fail: the journal has encoded the same values.
	return append(b, text...)
}

// appendEvent appends the frame of a [protocol.Event]. The envelope and deltas are
// written by hand, since they are most of what a busy server sends.
func appendEvent(b []byte, e session.Event, n apiEvent) []byte {
	b = appendString(append(b, `data: {"id":`...), n.id)
	b = strconv.AppendInt(append(b, `,"created":`...), int64(e.Time), 10)
	b = appendString(append(b, `,"type":`...), n.kind)
	if !n.unlocated {
		b = append(appendString(append(b, `,"location":{"directory":`...), e.Directory), '}')
	}
	b = append(b, `,"data":`...)
	if d, ok := n.data.(session.Delta); ok {
		b = appendDelta(b, e.Session, d)
	} else {
		b = appendJSON(b, n.data)
	}
	if n.version != live {
		b = appendString(append(b, `,"durable":{"aggregateID":`...), e.Session)
		b = strconv.AppendUint(append(b, `,"seq":`...), n.seq, 10)
		b = append(strconv.AppendInt(append(b, `,"version":`...), int64(n.version), 10), '}')
	}
	return append(b, "}\n\n"...)
}

// appendDelta appends a [protocol.DeltaData].
func appendDelta(b []byte, sessionID string, d session.Delta) []byte {
	b = appendString(append(b, `{"sessionID":`...), sessionID)
	b = appendString(append(b, `,"assistantMessageID":`...), d.Message)
	b = strconv.AppendInt(append(b, `,"ordinal":`...), int64(d.Ordinal), 10)
	return append(appendString(append(b, `,"delta":`...), d.Text), '}')
}

// appendString appends s as a JSON string with every kind of line break escaped.
func appendString(b []byte, s string) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	plain := 0 // s[plain:i] needs no escaping, and is not appended yet.
	for i := 0; i < len(s); {
		r, size := rune(s[i]), 1
		if r >= utf8.RuneSelf {
			r, size = utf8.DecodeRuneInString(s[i:])
		}
		switch {
		case r == '"' || r == '\\':
			b = append(append(b, s[plain:i]...), '\\', byte(r))
			plain = i + size
		case r == '\n':
			b = append(append(b, s[plain:i]...), '\\', 'n')
			plain = i + size
		case r < ' ' || r == '\u2028' || r == '\u2029' || r == utf8.RuneError:
			b = append(append(b, s[plain:i]...), '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
			plain = i + size
		}
		i += size
	}
	return append(append(b, s[plain:]...), '"')
}
