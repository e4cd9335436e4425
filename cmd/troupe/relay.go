package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/relay"
	"github.com/troupe/troupe/internal/server"
)

const defaultRelayPort = 4097

// relayFolder names the data folder that a relay's store is in.
type relayFolder struct{ data string }

func (f *relayFolder) path() (string, error) {
	if f.data != "" {
		return f.data, nil
	}
	return server.DefaultDataDir(os.Getenv)
}

func newRelayCommand() *cobra.Command {
	var (
		folder   relayFolder
		hostname string
		port     uint16
	)
	cmd := &cobra.Command{
		Use:   "relay",
		Short: "Run a relay, through which a browser drives hosts behind NAT",
		Long: `Run a relay. Hosts dial out to it, and it serves a page, made for a phone, from
which their owner starts, steers and stops sessions.

It speaks plain HTTP, so put it behind a proxy that adds TLS. The commands below
manage its users, whether or not it is running.`,
		Example: `  troupe relay issue ada --label laptop    # prints a token
  troupe relay

  # On the machine that has the code.
  TROUPE_RELAY_TOKEN=... troupe serve --relay https://relay.example.com`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.PersistentFlags().StringVar(&folder.data, "data", "",
		"the data `folder` (default $TROUPE_DATA, else ~/.local/share/troupe)")
	must(cmd.MarkPersistentFlagDirname("data"))
	cmd.Flags().StringVar(&hostname, "hostname", server.Loopback, "the `address` to listen on")
	cmd.Flags().Uint16Var(&port, "port", defaultRelayPort, "the `port` to listen on; 0 picks a free one")
	logLevel := choiceFlag(cmd, "log-level", "info", "the lowest level that a running relay logs",
		"debug", "info", "warn", "error")
	cmd.AddCommand(newIssueCommand(&folder), newRevokeCommand(&folder), newOrgsCommand(&folder), newUsersCommand(&folder))
	cmd.AddCommand(newRelayRepairCommand(&folder))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		level, err := zapcore.ParseLevel(logLevel.value)
		if err != nil {
			return err
		}
		dir, err := folder.path()
		if err != nil {
			return err
		}
		return serveRelay(cmd, relay.Options{
			DataDir: dir,
			Address: net.JoinHostPort(hostname, strconv.Itoa(int(port))),
			Logger:  server.NewLogger(cmd.ErrOrStderr(), level, term.Is(cmd.ErrOrStderr())),
		})
	}
	return cmd
}

func serveRelay(cmd *cobra.Command, o relay.Options) error {
	stop, _, release := signalContexts(cmd.Context())
	defer release()
	s, err := relay.Start(o)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w: choose another with --port, or any free one with --port 0", err)
	}
	if err != nil {
		return err
	}
	o.Logger.Info("relay started",
		zap.String("version", server.Version), zap.Int("pid", os.Getpid()), zap.String("data", o.DataDir))
	_, _ = fmt.Fprintf(cmd.OutOrStdout(), "relay listening on %s\n", s.URL) // A closed stdout is fine.

	select {
	case <-stop.Done():
	case err = <-s.Failed():
	}
	if err := errors.Join(err, s.Close()); err != nil {
		return err
	}
	o.Logger.Info("relay stopped")
	return nil
}
