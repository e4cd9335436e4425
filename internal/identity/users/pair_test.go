package users

import (
	"testing"
	"time"
)

func TestACodeAndItsTokenLastOnlySoLong(t *testing.T) {
	inCluster(t, func(t *testing.T, a, b *node) {
		pair := func() string {
			code, _, err := a.Pair(t.Context(), Access{User: builtIn.ID}, "password")
			must(t, err)
			return code
		}
		inTime, late := pair(), pair()
		pass(codeLifetime - time.Second)
		paired, secret, err := b.Redeem(t.Context(), inTime, "password")
		must(t, err)
		must(t, a.check(secret))
		if left := time.Until(paired.Token.Expires); left != pairedLifetime {
			t.Errorf("the token lasts %v", left)
		}
		_, _, err = a.Redeem(t.Context(), inTime, "password")
		wantError(t, "a used code", err, ErrNoCode)
		pass(time.Second)
		_, _, err = b.Redeem(t.Context(), late, "password")
		wantError(t, "a late code", err, ErrNoCode)
	})
}
