package sandbox

import (
	"cmp"
	"context"
	"net"
	"net/netip"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// A Pool starts commands. It is safe for concurrent use.
type Pool struct{ boxes *boxes }

// NewPool returns a pool that holds nothing until the first Start. log may be nil.
func NewPool(log *zap.Logger) *Pool { return &Pool{newBoxes(cmp.Or(log, zap.NewNop()))} }

// Start runs c under p. A policy without a level confines nothing.
func (pool *Pool) Start(p policy.Policy, c Command) (*Process, error) {
	c.Env = p.Usable(c.Env)
	if !confines(p.Level) {
		return startDirectly(c)
	}
	return pool.boxes.start(p, c)
}

// Dial connects to a server that a command of the group runs on its sandbox's loopback.
func (pool *Pool) Dial(ctx context.Context, group string, to netip.AddrPort) (net.Conn, error) {
	return pool.boxes.dial(ctx, group, to)
}

// Close ends every box, and returns once they have gone. The caller has ended their commands.
func (pool *Pool) Close() { pool.boxes.close() }

func confines(level policy.Level) bool { return level != "" && level != policy.Off }
