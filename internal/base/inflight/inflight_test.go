package inflight

import (
	"context"
	"runtime/debug"
	"testing"

	"github.com/troupe/troupe/internal/identity"
)

// tryClaim returns nil if there is no room now.
func tryClaim(b *Budget, kind Kind, size int64) *Claim { return tryClaimAs("", b, kind, size) }

func tryClaimAs(user string, b *Budget, kind Kind, size int64) *Claim {
	ended, cancel := context.WithCancel(identity.With(context.Background(), identity.Caller{User: user}))
	cancel()
	claim, _ := b.Claim(ended, kind, size)
	return claim
}

func TestClaimsStayWithinTheBudget(t *testing.T) {
	const budget = 16 << 20
	b := New(budget)
	var claims []*Claim
	for _, size := range []int64{1 << 40, 2 << 20, SmallBytes} {
		for _, kind := range []Kind{Body, Forwarded, Loaded} {
			for claim := tryClaim(b, kind, size); claim != nil; claim = tryClaim(b, kind, size) {
				claims = append(claims, claim)
			}
		}
	}
	if len(claims) != 3+4 || b.Held() != budget {
		t.Errorf("%d claims hold %d bytes", len(claims), b.Held())
	}
	for _, claim := range claims {
		claim.Release()
		claim.Release()
	}
	if b.Held() != 0 {
		t.Errorf("%d bytes are still held", b.Held())
	}
}

func TestTheCollectorIsEagerOnlyWhileAHugeClaimIsHeld(t *testing.T) {
	const usual = 150
	defer debug.SetGCPercent(debug.SetGCPercent(usual))
	want := func(percent int) {
		t.Helper()
		if got := debug.SetGCPercent(percent); got != percent {
			t.Errorf("GOGC is %d, want %d", got, percent)
		}
	}
	b := New(1 << 30)
	first, second := tryClaim(b, Body, hugeBytes), tryClaim(b, Loaded, hugeBytes)
	first.Release()
	want(eagerPercent)
	second.Release()
	want(usual)
}

func TestAMemberHasHalfOfAShare(t *testing.T) {
	b := New(16 << 20)
	for _, size := range []int64{SmallBytes, 1 << 40} {
		first := tryClaimAs("ada", b, Body, size)
		if first == nil || tryClaimAs("ada", b, Body, size) != nil {
			t.Fatalf("ada must have room for one claim of %d bytes, and not for two", size)
		}
		other := tryClaimAs("bob", b, Body, size)
		if other == nil || tryClaimAs("cy", b, Body, size) != nil {
			t.Fatalf("the rest of the share must hold one claim of %d bytes, and not two", size)
		}
		first.Release()
		other.Release()
	}
	if left := len(b.small[Body].portions) + len(b.large[Body].portions); left != 0 || b.Held() != 0 {
		t.Errorf("%d portions and %d bytes are left", left, b.Held())
	}
}
