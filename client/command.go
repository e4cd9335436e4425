package client

import (
	"context"
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// sendCommand is send for a command to Troupe. A plugin's command runs code, which
// may admit input under any id, or none. The turn then follows the first input
// that it has admitted, and without one it is over.
func (t *Turn) sendCommand(ctx context.Context, s submission) error {
	c := t.client
	before, err := c.Status(ctx, t.session)
	if err == nil {
		err = t.send(ctx, s)
	}
	if err != nil {
		return err
	}
	if known, _ := t.admitted(ctx, s.ID); known { // After an error, the log tells.
		return nil
	}
	first := ""
	for entry, err := range c.Log(ctx, t.session, before.Seq+1, false) {
		if err != nil {
			return &DoubtError{PromptID: s.ID, Err: err}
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
