package box

import (
	"os"

	"github.com/troupe/troupe/internal/exec/sandbox/box/landlock"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// A landlocker confines a box without namespaces.
type landlocker struct{ sandbox *landlock.Sandbox }

// confine returns, at the level workspace, the socket on which the pool asks about the network.
func (l *landlocker) confine(p policy.Policy) ([]*os.File, error) {
	abi, err := landlock.ABI()
	if err != nil {
		return nil, err
	}
	if l.sandbox, err = landlock.New(p, abi); err != nil || p.Level != policy.Workspace {
		return nil, err
	}
	conn, theirs, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	go l.answer(conn)
	return []*os.File{theirs}, nil
}

func (l *landlocker) launch(dir string, env []string, fork func(env []string)) error {
	return l.sandbox.Launch(dir, env, fork)
}

func (l *landlocker) answer(conn *wire.Conn) {
	defer conn.Close()
	for {
		var query wire.PortsQuery
		if _, err := conn.Receive(&query); err != nil {
			return
		}
		l.sandbox.Open(query.Open...)
		if conn.Send(wire.Ports{Serves: l.sandbox.Serves(query.Server), Refused: l.sandbox.Refused()}) != nil {
			return
		}
	}
}
