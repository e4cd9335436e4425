package route

import (
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/port"
)

var errOutcomeUnknown = errors.New("no answer came, and the request may or may not have taken effect")

// failureKinds are the errors of a call that its caller acts on.
var failureKinds = map[wire.Failure_Kind]error{
	wire.Failure_KIND_MOVED:           port.ErrMoved,
	wire.Failure_KIND_NO_WORKSPACE:    port.ErrNoWorkspace,
	wire.Failure_KIND_OUTCOME_UNKNOWN: errOutcomeUnknown,
}

// failureReply returns the reply to a call that has failed.
func failureReply(err error) *wire.Reply {
	failure := &wire.Failure{Message: validText(err.Error())}
	for kind, known := range failureKinds {
		if errors.Is(err, known) {
			failure.Kind = kind
		}
	}
	return &wire.Reply{Outcome: &wire.Reply_Failure{Failure: failure}}
}

// failureOf undoes [failureReply]. It returns nil for any other reply.
func failureOf(address string, reply *wire.Reply) error {
	failure := reply.GetFailure()
	if failure == nil {
		return nil
	}
	if known, ok := failureKinds[failure.GetKind()]; ok {
		return known
	}
	return fmt.Errorf("node %s: %s", address, failure.GetMessage())
}

// validText makes a text fit a protobuf string, which must be UTF-8. An error may quote
// a file's name, which need not be.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
