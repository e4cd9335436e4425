package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/server"
)

// hostFlags name a host's data folder and configuration.
type hostFlags struct{ data, config string }

func (f *hostFlags) register(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&f.data, "data", "", "the data `folder` (default $TROUPE_DATA, else ~/.local/share/troupe)")
	flags.StringVar(&f.config, "config", "", "the config `file` (default ~/.config/troupe/troupe.json)")
	must(cmd.MarkPersistentFlagDirname("data"))
	must(cmd.MarkPersistentFlagFilename("config", "json", "jsonc"))
}

func (f *hostFlags) options() (o actors.Options, err error) {
	o = actors.Options{
		DataDir:    f.data,
		ConfigFile: cmp.Or(f.config, config.Find(os.Getenv)),
		Config:     os.Getenv("OPENCODE_CONFIG_CONTENT"),

		InheritConfig: true,
	}
	if o.DataDir == "" {
		o.DataDir, err = server.DefaultDataDir(os.Getenv)
	}
	return o, err
}

// targetFlags name the host that a client command talks to.
type targetFlags struct {
	hostFlags
	servers []string
}

func (f *targetFlags) register(cmd *cobra.Command) {
	f.hostFlags.register(cmd)
	cmd.PersistentFlags().StringSliceVar(&f.servers, "server", nil,
		"the `URL` of a server; repeat it for more nodes of a cluster (default: the data folder's host)")
	must(cmd.RegisterFlagCompletionFunc("server", cobra.NoFileCompletions))
}

func (f *targetFlags) target(cmd *cobra.Command) (server.Target, error) {
	o, err := f.options()
	if len(f.servers) > 0 {
		err = nil // A server needs no data folder.
	}
	o.Logger = server.NewLogger(cmd.ErrOrStderr(), zap.WarnLevel, true)
	target := server.Target{URLs: f.servers, Password: server.EnvPassword(os.Getenv), Host: o}
	if err != nil || target.Password != "" {
		return target, err
	}
	target.Password, err = logins().Token(addressesOf(target))
	if errors.Is(err, fs.ErrPermission) {
		err = nil // As in a sandbox, where the tokens are not the command's.
	}
	return target, err
}

// hostArguments returns the flags with which another command reaches the same host.
func (f *targetFlags) hostArguments() []string {
	switch {
	case len(f.servers) > 0:
		return []string{"--server", strings.Join(f.servers, ",")}
	case f.data != "":
		return []string{"--data", f.data}
	}
	return nil
}

// formatFlag adds --format, and returns a function that reports whether it is "json".
func formatFlag(cmd *cobra.Command) (isJSON func() bool) {
	format := choiceFlag(cmd, "format", "text", "the output format", "text", "json")
	return func() bool { return format.value == "json" }
}

func modelFlag(cmd *cobra.Command, model *string, usage string) {
	cmd.Flags().StringVarP(model, "model", "m", "", usage)
	must(cmd.RegisterFlagCompletionFunc("model", cobra.FixedCompletions(
		[]string{"openai/", "openrouter/", "ollama/"}, cobra.ShellCompDirectiveNoSpace|cobra.ShellCompDirectiveNoFileComp)))
}

// choice is a flag's value that must be one of a few words.
type choice struct {
	value string
	words []string
}

// choiceFlag adds a flag that takes, and completes, one of words.
func choiceFlag(cmd *cobra.Command, name, defaultValue, usage string, words ...string) *choice {
	c := &choice{value: defaultValue, words: words}
	cmd.PersistentFlags().Var(c, name, usage)
	must(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
	return c
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.words, "|") }

func (c *choice) Set(word string) error {
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("use one of %s", strings.Join(c.words, ", "))
	}
	c.value = word
	return nil
}

// must is for errors that only a misspelt flag name in this program can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
