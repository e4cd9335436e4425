package client

import (
	"context"
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// sendCommand sends a command to Troupe. A plugin's command runs code, which may admit
// input under any id, or none. The turn then follows the first input that the command
// has admitted. If there is none, the turn is over.
func (t *Turn) sendCommand(ctx context.Context, body promptBody) error {
	c := t.client
	before, err := c.Status(ctx, t.session)
	if err != nil {
		return err
	}
	if err := t.send(ctx, body); err != nil {
		return err
	}
	if known, _ := t.admitted(ctx, body.ID); known { // If this fails, the log below has the answer.
		return nil
	}
	first := ""
	for entry, err := range c.Log(ctx, t.session, before.Seq+1, false) {
		if err != nil {
			return &DoubtError{PromptID: body.ID, Err: err}
		}
		var admitted session.Admitted
		if entry.Type != admitted.EventType() || json.Unmarshal(entry.Data, &admitted) != nil {
			continue
		}
		if admitted.Wake && (admitted.Kind == session.PromptItem || admitted.Kind == session.SyntheticItem) {
			first = admitted.Item
			break
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if first == "" {
		t.end(errSuccess)
	} else {
		t.prompt = first
	}
	return nil
}
