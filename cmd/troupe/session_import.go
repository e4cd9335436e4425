package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/protocol"
	"github.com/troupe/troupe/internal/term"
)

// maxImportBytes bounds the file. A host has a limit of its own.
const maxImportBytes = 1 << 30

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
	cmd.Flags().StringVar(&dir, "dir", "", "the `directory` to go on in (default: the one that the file names)")
	must(cmd.MarkFlagDirname("dir"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, err := readExport(args[0], cmd.InOrStdin())
		if err == nil && dir != "" {
			file.Location, err = locationOf(dir)
		}
		if err != nil {
			return fmt.Errorf("cannot import %s: %w", args[0], err)
		}
		return f.visit(cmd, connectOrCreate, func(ctx context.Context, v *visit) error {
			text, err := json.Marshal(file)
			if err != nil {
				return err
			}
			s, err := v.Import(ctx, text)
			if err != nil {
				return err
			}
			return v.print(s, term.Clean(fmt.Sprintf("Imported %s, with %s, in %s.\n",
				s.ID, term.Count(len(file.Messages), "message"), s.Location.Directory)))
		})
	}
	return cmd
}

func readExport(path string, from io.Reader) (protocol.TransferFile, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return protocol.TransferFile{}, err
		}
		defer file.Close()
		from = file
	}
	text, err := io.ReadAll(io.LimitReader(from, maxImportBytes+1))
	if len(text) > maxImportBytes {
		err = fmt.Errorf("it holds more than %d MiB", maxImportBytes>>20)
	}
	if err != nil {
		return protocol.TransferFile{}, err
	}
	return protocol.ReadTransfer(text)
}

func locationOf(dir string) (json.RawMessage, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	return json.Marshal(client.Location{Directory: dir})
}
