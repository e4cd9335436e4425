package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/cmd/troupe/internal/doctor"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/config"
)

func newDoctorCommand() *cobra.Command {
	var (
		host   hostFlags
		model  string
		online bool
	)
	cmd := &cobra.Command{
		Use:   "doctor [DIRECTORY]",
		Short: "Check the config, the keys, the data folder and a workspace",
		Long: `Check what a host needs to work in a directory, by default the current one.
Run it as the host's user, with the host's environment. It changes nothing, and
exits 1 if a check fails.

With --online it runs a short turn with a tool call: with --model, or else with
the default model and a model of each other provider. That spends a few hundred
tokens with each. Without --online it calls no model.`,
		Example: `  troupe doctor
  troupe doctor --online --config /etc/troupe/troupe.json /srv/workspaces/shop`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	host.register(cmd)
	modelFlag(cmd, &model, "the default model, as `provider/name`")
	cmd.Flags().BoolVar(&online, "online", false, "run a real tool call with each provider, which spends a few tokens")
	isJSON := formatFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		h, err := host.options()
		if err != nil {
			return err
		}
		o := doctor.Options{
			Config: config.Source{File: h.ConfigFile, Inline: h.Config, Inherit: h.InheritConfig, Model: model},
			Online: online,
		}
		if o.DataDir, err = filepath.Abs(h.DataDir); err != nil {
			return err
		}
		if o.Directory, err = filepath.Abs(filepath.Join(args...)); err != nil {
			return err
		}
		if online {
			cmd.PrintErrln("Trying a real tool call. This spends a few tokens.")
		}
		findings := doctor.Examine(cmd.Context(), o)
		if isJSON() {
			err = report.JSON(cmd.OutOrStdout(), findings)
		} else {
			_, err = fmt.Fprint(cmd.OutOrStdout(), findingsText(findings))
		}
		failed := slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Failure })
		if err == nil && failed {
			return errors.New("a check has failed")
		}
		return err
	}
	return cmd
}

func findingsText(findings []doctor.Finding) string {
	var text strings.Builder
	for _, f := range findings {
		head := fmt.Sprintf("%-5s %-10s ", f.Level, f.Topic)
		text.WriteString(head + strings.ReplaceAll(term.Clean(f.Text), "\n", "\n"+strings.Repeat(" ", len(head))) + "\n")
	}
	return text.String()
}
