package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/front/rest"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/persistence"
)

const (
	// lockTimeout is how long to wait for a folder that is taken but has no
	// record: its host is starting or stopping, or another command is reading it.
	lockTimeout  = 5 * time.Second
	pollInterval = 25 * time.Millisecond
	// A host that restarts is asked every restartPoll whether it is back, and has
	// readyTimeout to answer.
	restartPoll  = 500 * time.Millisecond
	readyTimeout = 5 * time.Second
)

// ErrNoData means that a passive host was asked for where no host has ever run.
var ErrNoData = errors.New("no sessions have been kept")

// Target says which host a command wants.
type Target struct {
	// URLs name a server, or nodes of a cluster. Without them, the target is the
	// host of Host.DataDir.
	URLs []string
	// Password is the one in the user's environment, if any. It may be a token.
	Password string
	// Host describes the host to start if the folder has none.
	Host actors.Options
}

// Connection is a client, and the host that was started for it if any was.
type Connection struct {
	*client.Client
	// Own is nil if the host is another process's.
	Own *Server

	api *rest.Client
	// folder is set if the host is another process's, and was found through its data folder.
	folder *folderTransport
}

// Connect reaches the target, or starts it in this process.
func Connect(ctx context.Context, t Target) (*Connection, error) {
	if len(t.URLs) > 0 {
		return t.external()
	}
	deadline := time.Now().Add(lockTimeout)
	for {
		record, live, err := Find(t.Host.DataDir)
		if err != nil {
			return nil, err
		}
		if live {
			return t.recorded(record)
		}
		c, err := t.start(ctx)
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

// ConnectToRunning reaches the host of a data folder, and starts none.
func ConnectToRunning(dataDir, password string) (*Connection, error) {
	record, live, err := Find(dataDir)
	if err != nil {
		return nil, err
	}
	if !live {
		return nil, fmt.Errorf("no host is running in %s", dataDir)
	}
	return Target{Password: password, Host: actors.Options{DataDir: dataDir}}.recorded(record)
}

// external connects to the given URLs. It sends the data folder's password only if they
// name that folder's own host.
func (t Target) external() (*Connection, error) {
	if t.Host.DataDir != "" && len(t.URLs) == 1 {
		url := strings.Replace(strings.TrimRight(t.URLs[0], "/"), "://localhost:", "://"+Loopback+":", 1)
		if record, live, _ := Find(t.Host.DataDir); live && record.URL == url {
			return t.recorded(record)
		}
	}
	return dial(t.Password, nil, nil, t.URLs...)
}

func (t Target) recorded(r Record) (*Connection, error) {
	password := t.Password
	transport, err := newFolderTransport(t.Host.DataDir, r)
	if err == nil && r.Kept && !token.Is(password) {
		password, err = KeptPassword(t.Host.DataDir)
	}
	if err != nil {
		return nil, err
	}
	c, err := dial(password, nil, transport, r.URL)
	if err != nil {
		return nil, err
	}
	c.folder = transport
	return c, nil
}

func (t Target) start(ctx context.Context) (*Connection, error) {
	o := Options{Host: t.Host, Starting: ctx, Password: t.Password, Brief: true}
	if token.Is(t.Password) { // Its holder is that user, also on a host of the command's own.
		o.Password = ""
	}
	if t.Host.Passive {
		if persistence.IsUnused(t.Host.DataDir) { // Looking must not make a data folder.
			return nil, fmt.Errorf("%w in %s", ErrNoData, t.Host.DataDir)
		}
		o.Password = rand.Text()
	}
	s, err := Start(o)
	if err != nil {
		return nil, err
	}
	password := s.Password
	if token.Is(t.Password) {
		password = t.Password
	}
	c, err := dial(password, s, nil, s.LocalURL)
	if err != nil {
		return nil, errors.Join(err, s.Close(context.Background()))
	}
	return c, nil
}

func dial(password string, own *Server, transport http.RoundTripper, urls ...string) (*Connection, error) {
	api, err := rest.New(urls, password, transport)
	if err != nil {
		return nil, err
	}
	c, err := client.New(client.Options{URLs: urls, Password: password, Transport: transport})
	return &Connection{Client: c, Own: own, api: api}, err
}

// Call calls a route that the client does not cover. body and reply are JSON, and
// may be nil. The request goes to another node if one fails, so it must be safe to
// repeat. A refusal is a [*protocol.Error].
func (c *Connection) Call(ctx context.Context, method, path string, body, reply any) error {
	return c.api.Do(ctx, rest.Request{Method: method, Path: path, Body: body, Timeout: rest.DefaultTimeout}, reply)
}

// AwaitRestart returns at once, unless the host says that it is draining. Then it
// calls waiting, and returns when a host is ready, has not come back in time, or ctx
// ends. The next request tells which.
func (c *Connection) AwaitRestart(ctx context.Context, waiting func()) {
	waiting = sync.OnceFunc(waiting)
	for {
		err := c.api.Do(ctx, rest.Request{Method: http.MethodGet, Path: "/readyz", Timeout: readyTimeout}, nil)
		if err == nil || !c.api.Restarting() {
			return
		}
		waiting()
		if !await.Sleep(ctx, restartPoll) {
			return
		}
	}
}

// Close ends the connection, and drains a host of its own until ctx ends.
func (c *Connection) Close(ctx context.Context) error {
	c.api.Close()
	err := c.Client.Close(ctx)
	if c.Own == nil {
		return err
	}
	return errors.Join(err, c.Own.Close(ctx))
}
