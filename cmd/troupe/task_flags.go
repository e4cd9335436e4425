package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cmd/troupe/internal/taskfile"
)

// addTaskFlags adds the flags that run and batch share. [taskFromFlags] reads them.
func addTaskFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.String("repo", "", "work in a new checkout of the repository at this `URL` or path")
	flags.String("ref", "", "start from this branch, tag or `commit` (default: the repository's own branch)")
	flags.String("setup", "", "run this `command` in the new checkout first")
	flags.String("push", "", "on success, commit what is left and push it to this `branch`, where {id} is the task's id")
	flags.String("timeout", "", "stop a task after this `duration`, such as 90m")
	flags.String("schema", "", "have the answer be JSON that passes the JSON Schema in this `file`")
	must(cmd.MarkFlagFilename("schema", "json"))
}

// taskFromFlags returns the task that the named flags describe, of those that the command has.
// Each is named as one of [taskfile.Options], with "task-" before it if that name is taken.
func taskFromFlags(cmd *cobra.Command, names ...string) (t session.NewTask, err error) {
	var parser taskfile.Parser
	parser.Dir, err = os.Getwd()
	if err != nil {
		return t, err
	}
	for _, name := range names {
		option := strings.TrimPrefix(name, "task-")
		flag := cmd.Flags().Lookup(name)
		if flag == nil || !flag.Changed {
			continue
		}
		values := []string{flag.Value.String()}
		if list, isList := flag.Value.(interface{ GetSlice() []string }); isList {
			values = list.GetSlice()
		}
		for _, value := range values {
			// An unset variable in a script must not turn a limit off, or send the work elsewhere.
			if strings.TrimSpace(value) == "" && option != "title" {
				return t, usagef("--%s is empty", name)
			}
			if err := parser.Set(&t, option, value); err != nil {
				return t, usageError{fmt.Errorf("--%s: %w", name, err)}
			}
		}
	}
	if t.Repository == "" && t.Directory == "" {
		t.Directory = parser.Dir
	}
	return t, nil
}
