package keeper

import (
	"context"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/troupe/troupe/internal/base/fdpass"
)

// Dial implements [exec.Tree]. It starts no keeper. Replies carry no descriptors, so the
// connection comes back on a socket of its own.
func (h *handle) Dial(ctx context.Context, group string, to netip.AddrPort) (net.Conn, error) {
	l, err := h.client.current(ctx)
	if err != nil {
		return nil, err
	}
	if l == nil {
		return nil, syscall.ECONNREFUSED
	}
	back, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer back.close()
	_, err = l.call(ctx, request{Op: opDial, Group: group, Address: to}, theirs)
	theirs.Close()
	if err != nil {
		return nil, err
	}
	if err := back.receive(&reply{}); err != nil {
		return nil, err
	}
	files, err := back.takeFiles(1)
	if err != nil {
		return nil, err
	}
	defer fdpass.CloseAll(files)
	return net.FileConn(files[0])
}

func (k *keeper) dial(ctx context.Context, r request, files []*os.File) error {
	if len(files) != 1 {
		return errMalformed
	}
	dialled, err := k.processes.Dial(ctx, r.Group, r.Address)
	if err != nil {
		return err
	}
	defer dialled.Close()
	socket, err := dialled.(*net.TCPConn).File()
	if err != nil {
		return err
	}
	defer socket.Close()
	conn, err := connOf(files[0])
	if err != nil {
		return err
	}
	defer conn.close()
	return conn.send(reply{}, socket)
}
