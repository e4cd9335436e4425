package config

import (
	"fmt"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
)

func TestCallCorrectsItsEndpointAFewTimes(t *testing.T) {
	refusal := func(status int, message string) error {
		return &model.Error{Failure: session.Failure{Type: model.FailureInvalidRequest, Status: status, Message: message}}
	}
	tooMany := func(limit int) error { return refusal(400, fmt.Sprint("Send at most ", limit, " tools")) }
	noRoute := refusal(404, "No such route")
	noReasoning := refusal(400, "reasoning_content is missing")
	for name, tc := range map[string]struct {
		refusals []error
		calls    int
		err      error
		after    []any // the protocol, the limit on tools and the need for reasoning
	}{
		"all in one step":  {[]error{noRoute, tooMany(9), noReasoning}, 4, nil, []any{model.Chat, 9, true}},
		"in another order": {[]error{tooMany(9), noRoute}, 3, nil, []any{model.Chat, 9, false}},
		"neither route":    {[]error{noRoute, refusal(404, "Nor this")}, 2, noRoute, []any{model.Responses, 128, false}},
		"nothing new":      {[]error{tooMany(128)}, 1, tooMany(128), []any{model.Responses, 128, false}},
		"without end": {
			[]error{tooMany(9), tooMany(8), tooMany(7), tooMany(6)}, 1 + maxCorrections, tooMany(6), []any{model.Responses, 7, false},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := load(t, source(t, "", env{"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "http://127.0.0.1:1"}))
			calls := 0
			_, err := c.Call(endpoint(t, c, "openai/gpt-5"), func(*model.Endpoint) (model.Reply, error) {
				calls++
				if calls > len(tc.refusals) {
					return model.Reply{}, nil
				}
				return model.Reply{}, tc.refusals[calls-1]
			})
			equal(t, []any{calls, err}, []any{tc.calls, tc.err})
			e := endpoint(t, c, "openai/gpt-5")
			equal(t, []any{e.Protocol, e.Quirks.MaxTools, e.Quirks.NeedsReasoning}, tc.after)
		})
	}
}
