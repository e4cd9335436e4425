package main

import "testing"

func TestTaskFlagsAreCheckedBeforeAnythingStarts(t *testing.T) {
	isolate(t)
	for line, want := range map[string]string{
		"run --push fix hi":              "push needs a repository",
		"run --repo . --dir . hi":        "exclude each other",
		"run --repo . --ref=--upload hi": "--ref",
		"run --id= hi":                   "--id is empty",
		"run --id a --continue hi":       "cannot go with --continue",
		"run --retry hi":                 "needs the --id",
		"run --cost 0 hi":                "above zero",
		"run --timeout 90 --continue hi": "with its unit",
		"run --schema absent.json hi":    "absent.json",
		"batch tasks.csv --parallel 0":   "at least 1",
		"batch tasks.csv --cost NaN":     "--cost",
		"session wait":                   "give the id",
	} {
		expect(t, line, exitUsage, want)
	}
	expect(t, "session wait ci-1", exitFailure, "no sessions have been kept")
}
