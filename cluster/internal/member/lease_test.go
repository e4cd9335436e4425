package member

import (
	"testing"
	"time"
)

func TestALapsedLeaseIsNeverTakenUpAgain(t *testing.T) {
	var l lease
	defer l.drop()
	later := time.Now().Add(time.Hour)
	if !l.extend(1, later, time.Hour) || l.current() != 1 {
		t.Fatal("a new lease was refused")
	}
	l.deadline = time.Now()
	if l.extend(1, later, time.Hour) || l.current() != 0 {
		t.Error("a late renewal revived a lease")
	}
	if !l.extend(2, later, time.Hour) {
		t.Error("a second lease was refused")
	}
}
