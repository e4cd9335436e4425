// Strict runs "go test", and also fails when tests did not run:
//
//	strict go test [FLAGS] PACKAGES
//
// It fails if a test is skipped, if no test passes, if a package has test files
// but runs no test, or if an alternative of -run=A|B matches no test. The one skip
// that it allows is that of a single node's test in the run on three. Like
// "go test", it prints a line for each package and the output of failed tests.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(command []string, out io.Writer) error {
	if len(command) < 2 || command[1] != "test" {
		return errors.New("usage: strict go test [FLAGS] PACKAGES")
	}
	args := command[2:]
	patterns, err := runPatterns(args)
	if err != nil {
		return err
	}

	cmd := exec.Command(command[0], slices.Concat([]string{"test", "-json"}, args)...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	results := newResults(out)
	readErr := readEvents(events, results)
	events.Close() // After a read error, "go test" must not block on the pipe.
	if err := errors.Join(readErr, cmd.Wait()); err != nil {
		return errors.Join(fmt.Errorf("go test: %w", err), errors.Join(results.problems...))
	}
	fmt.Fprintf(out, "%d tests and subtests passed\n", len(results.passed))
	return results.check(patterns)
}

func readEvents(events io.Reader, results *results) error {
	decoder := json.NewDecoder(events)
	for {
		var e event
		err := decoder.Decode(&e)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read its events: %w", err)
		}
		results.add(e)
	}
}
