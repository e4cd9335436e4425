package agent

import (
	"context"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// sandbox returns what the session's programs and file tools may reach.
func (r *runner) sandbox(context.Context) (*policy.Policy, error) {
	return r.Sandboxes.Session(&r.State.Info)
}
