package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/ops/webhook"
	"github.com/troupe/troupe/internal/server"
)

// operatorFlags are serve's flags for TLS, the access log and webhooks.
type operatorFlags struct {
	certFile, keyFile, webhook string
	accessLog                  bool
}

func (f *operatorFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.certFile, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `file`")
	flags.StringVar(&f.keyFile, "tls-key", "", "the PEM `file` with that certificate's key")
	flags.BoolVar(&f.accessLog, "access-log", false, "log every request")
	flags.StringVar(&f.webhook, "webhook", "",
		"notify this `URL` when a turn ends or needs a person, signed with $TROUPE_WEBHOOK_SECRET")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	must(cmd.RegisterFlagCompletionFunc("webhook", cobra.NoFileCompletions))
}

// apply checks the flags, and puts them in o.
func (f *operatorFlags) apply(cmd *cobra.Command, o *server.Options) error {
	// An unset variable in a script must not turn TLS off.
	if cmd.Flags().Changed("tls-cert") && (f.certFile == "" || f.keyFile == "") {
		return usagef("--tls-cert and --tls-key each need a file")
	}
	o.CertFile = f.certFile
	o.KeyFile = f.keyFile
	o.AccessLog = f.accessLog
	if !cmd.Flags().Changed("webhook") {
		return nil
	}
	receiver, err := webhook.NewReceiver(f.webhook, os.Getenv("TROUPE_WEBHOOK_SECRET"))
	if err != nil {
		return usageError{err}
	}
	o.Webhook = receiver
	return nil
}
