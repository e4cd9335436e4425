package main

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/spf13/cobra"
)

// The flags of troupe bench are left to its help, since each workload has its own.
func TestTheReferenceNamesEveryCommandAndFlag(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	named := regexp.MustCompile(`[\w-]+`).FindAllString(string(page), -1)
	flagName := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)`)

	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		if !slices.Contains(named, cmd.Name()) {
			t.Errorf("cli.md does not name the command %q", cmd.CommandPath())
		}
		if cmd.Name() == "bench" {
			return
		}
		for _, flag := range flagName.FindAllStringSubmatch(cmd.LocalFlags().FlagUsages(), -1) {
			if !slices.Contains(named, flag[1]) {
				t.Errorf("cli.md does not name %s of %q", flag[1], cmd.CommandPath())
			}
		}
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(newRootCommand())
}
