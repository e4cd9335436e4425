package main

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// singleNodeOnly begins the reason of a test that is left out of the run on three nodes.
const singleNodeOnly = "runs only on a single node: "

// An event is a line of "go test -json". See "go doc test2json".
type event struct {
	Action  string
	Package string
	Test    string // empty in an event about the whole package
	Output  string
}

// results collects the events of one run.
type results struct {
	out      io.Writer
	running  map[string]*packageRun // by import path
	passed   []string               // the names of tests and subtests
	problems []error
}

type packageRun struct {
	// output holds the lines of every test that has not passed, and the package's own.
	output []event
	ranAny bool
}

// addLine puts a test's verdict before its output, as plain "go test" does. The cause then
// stands next to the verdict, and not above pages of its processes' logs.
func (p *packageRun) addLine(e event) {
	first := -1
	if strings.HasPrefix(e.Output, "--- FAIL") {
		first = slices.IndexFunc(p.output, func(line event) bool { return line.Test == e.Test })
	}
	if first < 0 {
		first = len(p.output)
	}
	p.output = slices.Insert(p.output, first, e)
}

func (p *packageRun) hasSaid(test, text string) bool {
	return slices.ContainsFunc(p.output, func(line event) bool { return line.Test == test && strings.Contains(line.Output, text) })
}

func (p *packageRun) forget(test string) {
	p.output = slices.DeleteFunc(p.output, func(line event) bool { return line.Test == test })
}

func newResults(out io.Writer) *results {
	return &results{out: out, running: map[string]*packageRun{}}
}

func (r *results) add(e event) {
	if e.Package == "" {
		fmt.Fprint(r.out, e.Output) // It is the compiler's.
		return
	}
	if r.running[e.Package] == nil {
		r.running[e.Package] = &packageRun{}
	}
	pkg := r.running[e.Package]
	switch {
	case e.Action == "output":
		pkg.addLine(e)
	case e.Test == "":
		r.addPackageEvent(pkg, e)
	case e.Action == "run":
		pkg.ranAny = true
	case e.Action == "pass":
		r.passed = append(r.passed, e.Test)
		pkg.forget(e.Test)
	case e.Action == "skip" && pkg.hasSaid(e.Test, singleNodeOnly):
		pkg.forget(e.Test)
	case e.Action == "skip":
		r.problems = append(r.problems, fmt.Errorf("%s: %s was skipped", e.Package, e.Test))
	}
}

// addPackageEvent ignores a package's "skip", which means that it has no test files.
func (r *results) addPackageEvent(pkg *packageRun, e event) {
	if e.Action != "pass" && e.Action != "fail" {
		return
	}
	for _, line := range pkg.output {
		if line.Output != "PASS\n" && !strings.HasPrefix(line.Output, "=== ") {
			fmt.Fprint(r.out, line.Output)
		}
	}
	if e.Action == "pass" && !pkg.ranAny {
		r.problems = append(r.problems, fmt.Errorf("%s ran no test", e.Package))
	}
	delete(r.running, e.Package)
}

// check returns each reason to fail a run that "go test" has passed.
func (r *results) check(patterns []*regexp.Regexp) error {
	problems := slices.Clone(r.problems)
	if len(r.passed) == 0 {
		problems = append(problems, errors.New("no test passed"))
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(r.passed, pattern.MatchString) {
			problems = append(problems, fmt.Errorf("no test that passed matches -run=%s", pattern))
		}
	}
	return errors.Join(problems...)
}

// runPatterns returns the alternatives of the -run flag among args.
func runPatterns(args []string) ([]*regexp.Regexp, error) {
	var patterns []*regexp.Regexp
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		if name != "-run" {
			continue
		}
		if value == "" || strings.ContainsAny(value, "(/") {
			return nil, errors.New("write -run as -run=A|B, with no groups and no subtests")
		}
		for alternative := range strings.SplitSeq(value, "|") {
			pattern, err := regexp.Compile(alternative)
			if err != nil {
				return nil, fmt.Errorf("-run: %w", err)
			}
			patterns = append(patterns, pattern)
		}
	}
	return patterns, nil
}
