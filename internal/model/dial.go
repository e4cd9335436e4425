package model

import (
	"context"
	"io"
	"net"
	"sync"
)

// copyBufferBytes is the size that [io.Copy] would choose.
const copyBufferBytes = 32 << 10

var copyBuffers = sync.Pool{New: func() any { return new([copyBufferBytes]byte) }}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: connectTimeout}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return pooledConn{conn}, nil
}

// pooledConn copies request bodies through a shared buffer. Without TLS, net/http would
// allocate one for each request, which is a quarter of all that a turn allocates.
type pooledConn struct{ net.Conn }

func (c pooledConn) ReadFrom(body io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*[copyBufferBytes]byte)
	defer copyBuffers.Put(buffer)
	// The wrapper hides the connection's own ReadFrom, which would ignore the buffer.
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, body, buffer[:])
}
