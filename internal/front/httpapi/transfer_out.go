package httpapi

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// exportedMessage returns a message as clients see it, with the fields that an import kept in its metadata.
func exportedMessage(m session.Message) (out protocol.TransferMessage, err error) {
	if out, err = recode[protocol.TransferMessage](messageOf(m)); err != nil {
		return out, err
	}
	out.Metadata = nil
	if m.Input.Metadata != nil {
		if err := json.Unmarshal(m.Input.Metadata, &out.Metadata); err != nil {
			return out, err
		}
	}
	if m.Keep != "" && m.Input.Text != "" {
		out.Metadata = withField(out.Metadata, keepKey, m.Keep)
	}
	// A client may have used the key for something else. Then the metadata stays as it is.
	if m.Kind == session.UserMessage {
		return out, nil
	}
	var extra extraFields
	if err := json.Unmarshal(out.Metadata[extraFieldsKey], &extra); err != nil {
		return out, nil //nolint:nilerr // The key is absent, or no import wrote it.
	}
	delete(out.Metadata, extraFieldsKey)
	if len(out.Metadata) == 0 {
		out.Metadata = nil
	}
	return extra.restore(out, m), nil
}

func (r extraFields) restore(out protocol.TransferMessage, m session.Message) protocol.TransferMessage {
	if o := r.Original; o != nil {
		o.ID = m.ID
		o.Metadata = out.Metadata
		o.Time = protocol.MessageTime{Created: m.Created, Completed: m.Completed}
		if m.Kind == session.SyntheticMessage {
			o.Text = out.Text
		}
		if o.Output != nil && len(m.Parts) > 0 {
			o.Output.Output = strings.Join(orZero(m.Parts[0].Result).Output, "\n")
		}
		return *o
	}
	out.Native = r.Native
	for i, p := range out.Content {
		if p.Type == session.ToolPart {
			out.Content[i].Time.Ran = r.Ran[p.ID]
			out.Content[i].Executed = new(slices.Contains(r.Executed, p.ID))
		}
	}
	return out
}
