package explain

import (
	"testing"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// The scenarios of package lifecycle show the wording of the other states.
func TestQueuedInputIsCountedAndNamed(t *testing.T) {
	prompt := lifecycle.Item{Kind: session.PromptItem}
	note := lifecycle.Item{Kind: session.SyntheticItem}
	const command = ": `troupe session resume ses_1`. A new prompt does that too."
	for _, test := range []struct {
		inbox        []lifecycle.Item
		reason, next string
	}{
		{[]lifecycle.Item{prompt}, "1 prompt is queued.", "Resume to run it" + command},
		{[]lifecycle.Item{prompt, prompt}, "2 prompts are queued.", "Resume to run them" + command},
		{[]lifecycle.Item{note}, "1 message is queued.", "Resume to run it" + command},
		{[]lifecycle.Item{prompt, note}, "2 messages are queued.", "Resume to run them" + command},
	} {
		state := &lifecycle.State{Info: session.Info{ID: "ses_1"}, Next: 1, Inbox: test.inbox}
		got := Status(state, false, nil)
		if got.Reason != test.reason || got.Next != test.next {
			t.Errorf("got %q and %q, want %q and %q", got.Reason, got.Next, test.reason, test.next)
		}
	}
}
