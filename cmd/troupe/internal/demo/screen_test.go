package demo

import (
	"context"
	"strings"
	"testing"
)

func TestAFalseClaimEndsTheDemo(t *testing.T) {
	ctx, fail := context.WithCancelCause(t.Context())
	var out strings.Builder
	s := newScreen(ctx, &out, fail)
	s.claim(true, "first")
	s.claim(false, "second")
	s.claim(true, "third")
	if err := context.Cause(ctx); err == nil || !strings.HasSuffix(err.Error(), "second") || out.String() != "  ✓ first\n  ✗ second\n" {
		t.Errorf("printed %q, and failed with %v", out.String(), err)
	}
}
