package route

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

func TestTheOldestHandshakeMakesWay(t *testing.T) {
	h := &limitedHandshakes{limit: 2}
	var conns []net.Conn
	for i := range 4 {
		c, _ := net.Pipe()
		conns = append(conns, c)
		h.begin(c)
		if i == 0 {
			h.end(c) // It is a node's.
		}
	}
	for i, c := range conns {
		closed := errors.Is(c.SetDeadline(time.Time{}), io.ErrClosedPipe)
		if closed != (i == 1) {
			t.Errorf("connection %d is closed: %v", i, closed)
		}
	}
}
