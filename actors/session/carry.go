package session

import "encoding/json"

// Carry says which prompts a compaction carries over: the last Prompts before the
// messages that it keeps. Together they get about Bytes of the context.
type Carry struct {
	Prompts int `json:"prompts"`
	Bytes   int `json:"bytes"`
	// TextOnly leaves their images and PDFs out.
	TextOnly bool `json:"textOnly,omitempty"`
}

// Metadata returns c as the metadata of its compaction's message.
func (c Carry) Metadata() json.RawMessage { return hostMetadata{Carry: c}.encode() }

// CarryOf returns what the compaction with this metadata carries over.
func CarryOf(metadata json.RawMessage) Carry { return decodeHostMetadata(metadata).Carry }
