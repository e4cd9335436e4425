package actors

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/secret"
)

// redact keeps secrets out of a tool's result: a model may well read the config
// file, and a result goes to every client.
func redact(secrets *secret.List, r session.Result) session.Result {
	r.Output = slices.Clone(r.Output)
	for i, block := range r.Output {
		r.Output[i] = secrets.Redact(block)
	}
	if r.Metadata != nil {
		r.Metadata = []byte(secrets.Redact(string(r.Metadata)))
	}
	if r.Failure != nil {
		r.Failure = &session.Failure{Type: r.Failure.Type, Message: secrets.Redact(r.Failure.Message)}
	}
	return r
}
