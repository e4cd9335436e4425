//go:build llamacpp

package llamacpp

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestATurnWithReasoningAndATool(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, site *rig.Site, _ rig.Object) {
		site.Serve()
		s := site.NewSession()
		s.Prompt("Test it.")
		s.AwaitHistory("user: Test it. | " + thought + " | shell completed | " + thought + " | " + answer + " | succeeded")

		steps := s.Messages().Get(`#(type=="assistant")#`)
		rig.Equal(t, "the parts", steps.Get("#.content.#.type").Raw, `[["reasoning","tool"],["reasoning","text"]]`)
		rig.Contains(t, steps.Get("0.content.1.state.content.0.text").Str, "FAIL")

		// The server's cache reaches past the first request only if its reply comes back as it was written.
		sent := steps.Get("0.tokens.input").Int() + steps.Get("0.tokens.cache.read").Int()
		want := sent + int64(len(thinkingPieces)+len(callPieces))
		if cached := steps.Get("1.tokens.cache.read").Int(); cached < want {
			t.Errorf("the second request had %d tokens in the cache, want %d", cached, want)
		}
	})
}

func TestAnOverflowIsCompacted(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, site *rig.Site, model rig.Object) {
		// With a limit that is too high, only the server's error can start a compaction.
		model["limit"] = rig.Object{"context": 100 * contextTokens}
		site.Config["compaction"] = rig.Object{"keep": rig.Object{"tokens": 1}}
		site.Serve()
		s := site.NewSession()
		for _, filler := range []string{"a", "b"} {
			s.Prompt(strings.Repeat(filler, contextTokens/3))
			s.Await("idle")
			if history := s.History(); !strings.HasSuffix(history, answer+" | succeeded") {
				t.Fatalf("the history ends in %q", history[max(0, len(history)-200):])
			}
		}
		compactions := s.Messages().Get(`#(type=="compaction")#`)
		rig.Equal(t, "the compactions", compactions.Get("#.status").Raw, `["completed"]`)
		rig.Contains(t, compactions.Raw, answer)
	})
}

func TestACallThatIsCutOffDoesNotRun(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, site *rig.Site, model rig.Object) {
		// That ends the first reply inside the call's arguments, and leaves room for the answer.
		limit := len(thinkingPieces) + len(answerPieces) + 1
		model["limit"] = rig.Object{"output": limit}
		model["body"] = rig.Object{"max_output_tokens": limit} // It is below the least that OpenAI takes.
		site.Serve()
		s := site.NewSession()
		s.Prompt("Test it.")
		s.AwaitHistory("user: Test it. | " + thought + " | shell error | " + thought + " | " + answer + " | succeeded")
		rig.Contains(t, s.Messages().Get("1.content.1.state.error.message").Str, "output token limit", "smaller parts")
	})
}
