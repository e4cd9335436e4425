package server

import (
	"context"
	"errors"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/persistence"
)

// Brief reports whether the host lives inside another command, such as troupe run.
func (c *Connection) Brief() bool { return c.folder != nil && c.folder.brief() }

func (t *folderTransport) brief() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.record.Brief
}

// StandBy is for a command that waits for work on a host which lives inside another command.
// It keeps that host from ending as unused. If it ends all the same, StandBy starts one in this
// process and calls started, and the client goes on there. It never takes the place of
// troupe serve, which may be about to come back.
//
// The caller must call stop before it closes the connection. From then on, Own is the new
// host, if there is one. stop returns why one could not be started.
func (c *Connection) StandBy(ctx context.Context, t Target, started func()) (stop func() error) {
	if c.folder == nil {
		return func() error { return nil }
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	var own *Server
	var err error
	go func() {
		defer close(done)
		for own == nil && err == nil {
			if c.Brief() {
				c.subscribe(ctx)
			}
			if !await.Sleep(ctx, restartPoll) {
				return
			}
			own, err = c.folder.succeed(ctx, t)
		}
		if own != nil {
			started()
		}
	}()
	return func() error {
		cancel()
		<-done
		c.Own = own
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
}

// subscribe holds an event stream open for as long as it lasts, which [Server.Linger] waits for.
func (c *Connection) subscribe(ctx context.Context) {
	stream, err := c.api.Open(ctx, "/api/event?types=server.connected", readyTimeout)
	if err != nil {
		return
	}
	defer stream.Close()
	for err == nil {
		_, err = stream.Next()
	}
}

// succeed starts a host if that of another command has ended, and nobody else has been faster.
func (t *folderTransport) succeed(ctx context.Context, target Target) (*Server, error) {
	t.finding.Lock()
	defer t.finding.Unlock()
	record, live, err := Find(t.dataDir)
	if err != nil {
		return nil, err
	}
	if live {
		return nil, t.use(record)
	}
	t.mu.Lock()
	last := t.record
	t.mu.Unlock()
	if !last.Brief {
		return nil, nil
	}
	o := Options{Host: target.Host, Starting: ctx, Password: target.Password, Brief: true}
	if last.Kept {
		o.Password = "" // The client goes on sending the kept one.
	}
	s, err := Start(o)
	if errors.Is(err, persistence.ErrLocked) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	t.own = true
	return s, t.use(Record{URL: s.LocalURL})
}
