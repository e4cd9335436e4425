package report

import "errors"

// Compare compares each server of b with the same server of a, for the workloads
// that both ran.
func Compare(a, b *Report) (*Report, error) {
	out := &Report{Format: Format, Started: b.Started, Machine: both(a.Machine, b.Machine)}
	for _, after := range b.Results {
		for _, before := range a.Results {
			if before.Workload == after.Workload {
				out.Results = append(out.Results, compareResults(before, after)...)
			}
		}
	}
	if len(out.Results) == 0 {
		return nil, errors.New("the two files share no workload on the same server")
	}
	return out, nil
}

func compareResults(a, b Result) (results []Result) {
	for _, after := range b.Servers {
		for _, before := range a.Servers {
			if before.Name == after.Name {
				pair := []Server{after, before}
				pair[0].Name = "B"
				pair[1].Name = "A"
				results = append(results, Result{
					Workload: a.Workload + " on " + after.Name,
					Settings: both(a.Settings, b.Settings),
					Servers:  pair,
				})
			}
		}
	}
	return results
}

// both returns a description that two runs share, or else both descriptions with a warning.
func both(a, b string) string {
	if a == b {
		return a
	}
	return "NOT ALIKE. A: " + a + "; B: " + b
}
