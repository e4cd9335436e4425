package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/front/uplink"
	"github.com/troupe/troupe/internal/server"
)

// relayFlag adds --relay. Without the flag, the options have no URL.
func relayFlag(cmd *cobra.Command, usage string) (options func() (uplink.Options, error)) {
	url := cmd.Flags().String("relay", "", usage+", with the token in $TROUPE_RELAY_TOKEN")
	must(cmd.RegisterFlagCompletionFunc("relay", cobra.NoFileCompletions))
	return func() (uplink.Options, error) {
		if !cmd.Flags().Changed("relay") {
			return uplink.Options{}, nil
		}
		o := uplink.Options{
			URL:     *url,
			Token:   strings.TrimSpace(os.Getenv("TROUPE_RELAY_TOKEN")),
			Org:     os.Getenv("KILO_ORG_ID"),
			Version: server.Version,
		}
		if err := o.Check(); err != nil {
			return o, usageError{err}
		}
		return o, nil
	}
}

// runAttached runs a turn that viewers can drive too, and then stays until they
// have exited every session, or stop ends.
func runAttached(
	ctx, stop context.Context, cmd *cobra.Command, c *server.Connection, o turn.Options, link uplink.Options,
) error {
	if c.Own == nil {
		return errors.New("--relay needs to start its own host, but the data folder already has one: " +
			"restart that host with `troupe serve --relay`")
	}
	var attached sync.WaitGroup
	var linkErr error
	// The link outlasts the first signal, so that viewers see the turn stop.
	life, detach := context.WithCancel(ctx)
	defer attached.Wait()
	defer detach()
	o.Share = func(id string) {
		link.Session = id
		link.Directory = o.Directory
		attached.Go(func() {
			defer detach()
			linkErr = c.Own.RunUplink(life, link)
			if linkErr != nil {
				link.Logger.Warn("no viewer can reach this run") // Its turn may be waiting for one.
			}
		})
	}
	err := turn.Run(ctx, stop, c.Client, o)
	if link.Session == "" || stop.Err() != nil {
		return err
	}
	if err != nil { // A viewer may have stopped the turn, and can start another.
		cmd.PrintErrln("troupe:", term.Clean(addPasswordHint(err).Error()))
	}
	if life.Err() == nil {
		cmd.PrintErrf("Staying attached to %s until a viewer exits the last session. Ctrl-C leaves.\n", link.URL)
	}
	defer context.AfterFunc(stop, detach)()
	attached.Wait()
	return linkErr
}
