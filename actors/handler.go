package actors

import (
	"fmt"
	"net/http"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/internal/secret/vault"
)

// HandlerOptions are the options of [Host.Handler]. Only Password is required.
type HandlerOptions struct {
	// Password is that of the user "opencode". Whoever has it can run commands as the
	// host's user. The host takes it out of tools' output, like its other secrets.
	Password string
	// URLs are where clients reach the handler. GET /api/info lists them.
	URLs []string
	// Directory is for the requests that name none. The default is the working directory.
	Directory string
}

// Handler returns the HTTP API of troupe serve, for OpenCode's clients and package client,
// with the console at /. Every route but /healthz and /readyz needs the password or a user's
// token, and a page of another origin can change nothing. /metrics and /debug/pprof are not included.
//
// Mount it at the root of an [http.Server] that has a ReadHeaderTimeout, but no ReadTimeout or
// WriteTimeout: the handler times bodies and writes itself, and those two would cut event
// streams short. Use TLS beyond loopback. [Host.Close] ends the streams, so call it before the
// server's Shutdown. A host has one handler, and a second call fails with [session.ErrConflict].
func (h *Host) Handler(o HandlerOptions) (http.Handler, error) {
	if o.Password == "" {
		return nil, fmt.Errorf("%w: HandlerOptions.Password is empty, and there is no mode without one", session.ErrInvalid)
	}
	if token.Is(o.Password) {
		return nil, fmt.Errorf("%w: the password is a user's token, and would make its holder the admin", session.ErrInvalid)
	}
	h.apiMu.Lock()
	defer h.apiMu.Unlock()
	if h.parts.Closed() {
		return nil, op.ErrClosing
	}
	if h.api != nil {
		return nil, fmt.Errorf("%w: the host has a handler already", session.ErrConflict)
	}
	h.parts.Secrets.AddPassword(o.Password)
	host := httpapi.Host{
		Sessions:        h.apiSessions(),
		Node:            h.parts.Cluster,
		Offer:           h.parts.Offer,
		Schedules:       h.parts.Schedules,
		Tasks:           &h.parts.Tasks,
		Audit:           h.parts.Audit,
		Users:           h.parts.Users,
		Usage:           h.parts.Meter,
		Disks:           h.parts.Quotas,
		AwaitRemoval:    h.parts.Removals.Await,
		Backups:         h.parts.Backups,
		Workspaces:      h.parts.Workspaces,
		InFlight:        h.parts.BytesInFlight,
		Vault:           h.parts.Vault,
		Accounts:        h.parts.Accounts,
		Sealed:          []vault.Holder{h.parts.Workspaces, &h.parts.Tasks},
		JobLog:          h.parts.Outputs.LogPath,
		UploadDir:       h.parts.DataDir,
		RequestBytes:    h.parts.Config.Limits.RequestBytes,
		SubscriberBytes: h.parts.Config.Limits.SubscriberBytes,
	}
	h.api = httpapi.New(host, httpapi.Options{Password: o.Password, URLs: o.URLs, Directory: o.Directory, Logger: h.parts.Log})
	return h.api, nil
}

// closeHandler waits for the handler's own goroutines, if there is a handler.
func (h *Host) closeHandler() {
	h.apiMu.Lock()
	defer h.apiMu.Unlock()
	if h.api != nil {
		h.api.Close()
	}
}
