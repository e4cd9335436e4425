package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/server"
)

// withWorker calls do with a connection to a host that runs work. If the data folder has
// none, or has one inside another command that ends too early, it is this command's own.
func withWorker(
	force, stop context.Context, cmd *cobra.Command, target server.Target, do func(*server.Connection) error,
) error {
	target.Host.Reattach = true // After a crash, the same command again goes on with the calls that were running.
	c, err := server.Connect(stop, target)
	if err != nil {
		return err
	}
	if c.Own == nil {
		c.AwaitRestart(stop, func() { cmd.PrintErrln("The host is shutting down. Waiting for it to come back.") })
	}
	endStandBy := c.StandBy(force, target, func() {
		cmd.PrintErrln("The command that ran the host has ended, so this one runs it now.")
	})
	err = explainRefusal(do(c))
	err = errors.Join(err, endStandBy())
	if c.Own != nil {
		linger(stop, cmd, c.Own)
	}
	return errors.Join(err, c.Close(force))
}

// connectToQueue is for a command that leaves work behind. With no host running, it opens or
// makes the data folder without starting any of that work, which would be cut off at once.
func connectToQueue(ctx context.Context, target server.Target) (*server.Connection, error) {
	c, err := connectPassively(ctx, target)
	if !errors.Is(err, server.ErrNoData) {
		return c, err
	}
	c, err = server.Connect(ctx, target)
	if err != nil {
		return nil, err
	}
	if err := c.Close(ctx); err != nil {
		return nil, err
	}
	return connectPassively(ctx, target)
}

// noteDetached says what becomes of work that nobody follows, and how to pick it up.
func noteDetached(cmd *cobra.Command, c *server.Connection, what, waitCommand string) {
	switch {
	case c.Own != nil:
		cmd.PrintErrf("No host is running, so the %s is only queued. It starts with `troupe serve`, or with `%s`.\n", what, waitCommand)
	case c.Brief():
		cmd.PrintErrf("The host is inside another command, and the %s pauses when that ends. Pick it up with `%s`.\n", what, waitCommand)
	default:
		cmd.PrintErrf("The host has the %s. Pick it up with `%s`.\n", what, waitCommand)
	}
}

// explainRefusal adds to a server's refusal what the person can do about it.
func explainRefusal(err error) error {
	refusal, refused := errors.AsType[*client.Error](err)
	noRoute := refused && refusal.Tag == "" && (refusal.Status == http.StatusNotFound || refusal.Status == http.StatusMethodNotAllowed)
	if noRoute {
		return fmt.Errorf("%w: this needs a server that has tasks, which OpenCode and the first release of Troupe do not", err)
	}
	return addPasswordHint(err)
}
