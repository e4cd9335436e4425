package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/internal/remote"
	"github.com/troupe/troupe/persistence"
)

const (
	// lockPatience is how long to wait for a folder that is taken but has no
	// record: its host is starting or stopping, or another command is reading it.
	lockPatience = 5 * time.Second
	pollInterval = 25 * time.Millisecond
)

// ErrNoData means that a passive host was asked for where no host has ever run.
var ErrNoData = errors.New("no sessions have been kept")

// Target says which host a command wants.
type Target struct {
	// URL names a server. Without it, the target is the host of Host.DataDir.
	URL string
	// Password is the one in the user's environment, if any.
	Password string
	// Host describes the host to start if the folder has none.
	Host actors.Options
}

// Connection is a client, and the host that was started for it if any was.
type Connection struct {
	*remote.Client
	// Own is nil if the host is another process's.
	Own *Server
}

// Connect reaches the target, or starts it in this process.
func Connect(ctx context.Context, t Target) (*Connection, error) {
	if t.URL != "" {
		return t.external()
	}
	for deadline := time.Now().Add(lockPatience); ; {
		record, live, err := Find(t.Host.DataDir)
		if err != nil {
			return nil, err
		}
		if live {
			return t.recorded(record)
		}
		c, err := t.start()
		if !errors.Is(err, persistence.ErrLocked) {
			return c, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%w, and takes no requests here. If it is stopping, try again; otherwise give its URL with --server", err)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// external gives the folder's password to the folder's own host, and no other.
func (t Target) external() (*Connection, error) {
	if t.Host.DataDir != "" {
		url := strings.Replace(strings.TrimRight(t.URL, "/"), "://localhost:", "://"+Loopback+":", 1)
		if record, live, _ := Find(t.Host.DataDir); live && record.URL == url {
			return t.recorded(record)
		}
	}
	return dial(t.URL, t.Password, nil)
}

func (t Target) recorded(r Record) (*Connection, error) {
	if !r.Kept {
		return dial(r.URL, t.Password, nil)
	}
	password, err := KeptPassword(t.Host.DataDir)
	if err != nil {
		return nil, err
	}
	return dial(r.URL, password, nil)
}

func (t Target) start() (*Connection, error) {
	o := Options{Host: t.Host, Password: t.Password}
	if t.Host.Passive {
		// Every data folder has this file, and looking must not make a new one.
		if _, err := os.Stat(filepath.Join(t.Host.DataDir, "format")); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%w in %s", ErrNoData, t.Host.DataDir)
		}
		o.Password = rand.Text()
	}
	s, err := Start(o)
	if err != nil {
		return nil, err
	}
	c, err := dial(s.LocalURL, s.Password, s)
	if err != nil {
		return nil, errors.Join(err, s.Close(context.Background()))
	}
	return c, nil
}

func dial(url, password string, own *Server) (*Connection, error) {
	client, err := remote.New(url, password)
	if err != nil {
		return nil, err
	}
	return &Connection{Client: client, Own: own}, nil
}

// Close ends the connection, and drains a host of its own until ctx ends.
func (c *Connection) Close(ctx context.Context) error {
	c.Client.Close()
	if c.Own == nil {
		return nil
	}
	return c.Own.Close(ctx)
}
