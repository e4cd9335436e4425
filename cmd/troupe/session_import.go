package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/front/transfer"
)

// maxRequestBytes is the most that any host's limits.request_bytes can be.
const maxRequestBytes = 1 << 30

func newImportCommand(f *sessionFlags) *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Make a session from a file that Troupe or OpenCode has exported",
		Long: `Make a session from a file that Troupe or OpenCode has exported, or from stdin
if FILE is "-".

The session keeps its id. It is imported whole or not at all. Import a parent
before its subagents.`,
		Example: `  opencode session export ses_... > session.json
  troupe session import session.json --dir .`,
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&dir, "dir", "", "the session's `directory` (default: the one that the file names)")
	must(cmd.MarkFlagDirname("dir"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, err := readExport(args[0], cmd.InOrStdin())
		if err == nil && dir != "" {
			file.Location, err = locationOf(dir)
		}
		if err != nil {
			return fmt.Errorf("cannot import %s: %w", args[0], err)
		}
		return f.withHost(cmd, connectOrCreate, func(ctx context.Context, inv *invocation) error {
			var text bytes.Buffer
			if err := report.JSON(&text, file); err != nil {
				return err
			}
			s, err := inv.Import(ctx, text.Bytes())
			if err != nil {
				return err
			}
			return inv.print(s, term.Clean(fmt.Sprintf("Imported %s, with %s, in %s.\n",
				s.ID, term.Count(len(file.Messages), "message"), s.Location.Directory)))
		})
	}
	return cmd
}

func readExport(path string, from io.Reader) (transfer.File, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return transfer.File{}, err
		}
		defer file.Close()
		from = file
	}
	var messages []json.RawMessage
	file, err := transfer.Scan(from, transfer.MaxMessageBytes(maxRequestBytes), func(m json.RawMessage) error {
		messages = append(messages, m)
		return nil
	})
	file.Messages = append(file.Messages, messages...)
	return file, err
}

func locationOf(dir string) (json.RawMessage, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	return json.Marshal(client.Location{Directory: dir})
}
