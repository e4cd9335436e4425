package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

const sampleTests = `package sample

import "testing"

func TestPasses(t *testing.T) { t.Log("noise") }
func TestFails(t *testing.T)  { t.Error("the sum is wrong") }
func TestSkips(t *testing.T)  { t.Run("inner", func(t *testing.T) { t.Skip("no disk") }) }
func TestAlone(t *testing.T)  { t.Skip("runs only on a single node: it has one pid") }
func TestPanics(t *testing.T) { go panic("out of range"); select {} }
`

func TestOnlyARunOfRealTestsPasses(t *testing.T) {
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"go.mod":           {Data: []byte("module sample\n")},
		"sample_test.go":   {Data: []byte(sampleTests)},
		"untested/a.go":    {Data: []byte("package untested\n")},
		"empty/a_test.go":  {Data: []byte("package empty\n")},
		"broken/a_test.go": {Data: []byte("package broken\n\nvar _ = missing\n")},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)

	for _, c := range []struct{ args, wantErr, wantOutput string }{
		{"-run=Passes . ./untested", "", "1 tests and subtests passed"},
		{"-run=Passes|Skips .", "TestSkips/inner was skipped", "no disk"},
		{"-skip=Fails|Skips|Panics .", "", "1 tests and subtests passed"},
		{"-run=Passes|Renamed .", "matches -run=Renamed", ""},
		{"-run=Passes . ./empty", "sample/empty ran no test", ""},
		{"./untested", "no test passed", ""},
		{"-run Passes .", "write -run as", ""},
		{"-run=Passes|Fails .", "exit status 1", "s)\n    sample_test.go:6: the sum is wrong"},
		{"-run=Panics .", "exit status 1", "out of range"},
		{"./broken", "exit status 1", "undefined: missing"},
	} {
		t.Run(c.args, func(t *testing.T) {
			var out strings.Builder
			err := run(strings.Fields("go test -vet=off "+c.args), &out)
			if c.wantErr == "" && err != nil {
				t.Errorf("got %v, want success", err)
			}
			if c.wantErr != "" && (err == nil || !strings.Contains(err.Error(), c.wantErr)) {
				t.Errorf("got %v, want an error with %q", err, c.wantErr)
			}
			if !strings.Contains(out.String(), c.wantOutput) || strings.Contains(out.String(), "noise") {
				t.Errorf("want %q, and nothing from a test that passed, in:\n%s", c.wantOutput, &out)
			}
		})
	}
}
