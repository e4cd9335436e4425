//go:build slow

package keeper

import "testing"

func TestASecondHostTakesNothingFromTheFirst(t *testing.T) {
	t.Parallel()
	o := served(t)
	first := newClient(t, o)
	s := start(t, first, hold+"exit 3", durable)
	second := newClient(t, o)
	if state := stateOf(t, second, s.marker); state != "" {
		t.Errorf("the second host sees the command as %q", state)
	}
	start(t, second, "exit 4", durable).exits(4, "")
	must(t, second.Close())
	crash(t, first)
	s.goOn()
	s.attach(newClient(t, o)).exits(3, "")
}
