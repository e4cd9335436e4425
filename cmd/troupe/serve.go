package main

import (
	"fmt"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"
	"go.uber.org/zap/zapcore"

	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/server"
	"github.com/troupe/troupe/internal/server/upgrade"
)

const defaultPort = 4096

const serveHelp = `Run a host. It resumes the turns that were running when the last one stopped.

Clients log in as "opencode". The password is $TROUPE_PASSWORD, else
$OPENCODE_PASSWORD, else one that is generated once and kept in the data folder.

SIGTERM or Ctrl-C lets running tools finish, and the next start goes on with
their turns. A second signal kills the tools.

SIGUSR2 replaces the running program with the binary on disk, which reads the
config again. Commands go on and the port stays open. The host first runs that
binary with --check, and goes on as it was if that fails.`

const serveExamples = `  OPENAI_API_KEY=... troupe serve --model openai/gpt-5
  troupe serve --port 0 --data /srv/troupe --config /etc/troupe.json

  # One of a cluster's three nodes.
  TROUPE_PASSWORD=... TROUPE_CLUSTER_SECRET=... troupe serve --hostname 0.0.0.0 \
    --cluster-addr host1:7100 --peers host1:7100,host2:7100,host3:7100

  # Attach OpenCode to it.
  OPENCODE_PASSWORD=$(cat ~/.local/share/troupe/password) opencode --server http://127.0.0.1:4096`

// newServeCommand returns troupe serve. Its journal is on the real file system if fs is nil.
func newServeCommand(fs vfs.FS) *cobra.Command {
	var (
		host     hostFlags
		hostname string
		port     uint16
		model    string
		operator operatorFlags
	)
	cmd := &cobra.Command{
		Use:               "serve",
		Short:             "Run a host that OpenCode's clients can attach to",
		Long:              serveHelp,
		Example:           serveExamples,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	host.register(cmd)
	cmd.Flags().StringVar(&hostname, "hostname", server.Loopback, "the `address` to listen on")
	cmd.Flags().Uint16Var(&port, "port", defaultPort, "the `port` to listen on; 0 picks a free one")
	modelFlag(cmd, &model, "the default model, as `provider/name`")
	relay := relayFlag(cmd, "let viewers drive this host through the relay at this `URL`")
	node := clusterFlags(cmd)
	operator.register(cmd)
	logLevel := choiceFlag(cmd, "log-level", "info", "the lowest level to log", "debug", "info", "warn", "error")
	check := cmd.Flags().Bool(upgrade.CheckFlag, false, "check the flags, the config and the sandbox, and exit; a host may be running")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		level, err := zapcore.ParseLevel(logLevel.value)
		if err != nil {
			return err
		}
		link, err := relay()
		if err != nil {
			return err
		}
		cluster, err := node()
		if err != nil {
			return err
		}
		o, err := host.options()
		if err != nil {
			return err
		}
		logOutput := &server.RedactingWriter{Out: cmd.ErrOrStderr()}
		o.Model = model
		o.Reattach = true
		o.Logger = server.NewLogger(logOutput, level, term.Is(cmd.ErrOrStderr()))
		options := server.Options{
			Host:      o,
			Hostname:  hostname,
			Port:      int(port),
			Password:  server.EnvPassword(os.Getenv),
			Cluster:   cluster,
			LogOutput: logOutput,
			Traces:    true,
			FS:        fs,
		}
		if err := operator.apply(cmd, &options); err != nil {
			return err
		}
		if *check {
			return printCheck(cmd, options)
		}
		return serve(cmd, options, link)
	}
	return cmd
}

func printCheck(cmd *cobra.Command, o server.Options) error {
	report, err := server.Check(cmd.Context(), o)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), report)
	return err
}
