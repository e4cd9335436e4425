package main

import (
	"context"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/internal/seam"
	"github.com/troupe/troupe/internal/server"
	"github.com/troupe/troupe/internal/uplink"
)

// relayFlag adds --relay. The options that it leads to have no URL if it is not given.
func relayFlag(cmd *cobra.Command, usage string) (options func() (uplink.Options, error)) {
	url := cmd.Flags().String("relay", "", usage+", with the token in $TROUPE_RELAY_TOKEN")
	must(cmd.RegisterFlagCompletionFunc("relay", cobra.NoFileCompletions))
	return func() (uplink.Options, error) {
		if !cmd.Flags().Changed("relay") {
			return uplink.Options{}, nil
		}
		o := uplink.Options{
			URL: *url, Token: strings.TrimSpace(os.Getenv("TROUPE_RELAY_TOKEN")), Org: os.Getenv("KILO_ORG_ID"), Version: server.Version,
		}
		if err := o.Check(); err != nil {
			return o, usageError{err}
		}
		return o, nil
	}
}

// startUplink keeps a headless host connected to its relay, if it has one, until
// the host closes. Of a cluster, one node at a time is. A relay that turns it
// away does not stop it.
func startUplink(h *actors.Host, o uplink.Options, log *zap.Logger) (wait func()) {
	var running sync.WaitGroup
	if o.Logger = log; o.URL != "" {
		running.Go(func() {
			if err := h.Alone(seam.Key{}, "relay", func(ctx context.Context) error { return uplink.Run(ctx, h, o) }); err != nil {
				log.Error("going on without the relay", zap.Error(err))
			}
		})
	}
	return running.Wait
}
