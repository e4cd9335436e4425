package supervise

import (
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestCopiedMessagesDoNotStayInMemory(t *testing.T) {
	if kept := (recent{}).add([]session.Event{{Data: session.Copied{}}}); len(kept) > 0 {
		t.Errorf("kept %v", kept)
	}
}
