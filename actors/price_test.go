package actors

import (
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
)

func TestACostBudgetPausesForAModelWithoutAPrice(t *testing.T) {
	const free = `,"models":{"m":{"cost":{"input":0,"output":0}}}`
	for _, tc := range []struct{ mockKeys, keys, want string }{
		{``, `,"budget":{"session":{"cost":1}}`, "mock/m"},
		{``, `,"budget":{"day":{"cost":1}}`, "mock/m"},
		{free + `,"fallback":["other/x"]`, `,"budget":{"session":{"cost":1}}`, "other/x"},
		{free, `,"budget":{"session":{"cost":1}},"small_model":"other/x"`, "other/x"},
	} {
		w := start(t, nil, twoProviders(tc.mockKeys, tc.keys))
		c := w.chat().prompt("hi")
		equal(t, c.paused().Unpriced.String(), tc.want)
		contains(t, c.status().Reason, "the model "+tc.want+" has no price")
		equal(t, w.modelsAsked(), nil)

		budget, _, _ := strings.Cut(tc.keys, `,"small_model"`)
		w.restart(twoProviders(free, budget))
		w.elapse(time.Second, "the turn", func() bool { return c.status().Info.Outcome == session.Succeeded })
	}
}

func TestAnUnpricedSubagentPausesItsParentAndOtherLimitsNeedNoPrice(t *testing.T) {
	w := start(t, script{"go": calls(delegate("child"))},
		twoProviders(`,"models":{"m":{"cost":{"input":1,"output":1}}}`, `,"agents":{"general":{"model":"other/x"},"title":{"disabled":true}}`))
	c := w.chat().limit(session.Budget{Cost: 1}).prompt("go")
	equal(t, c.paused().Unpriced.String(), "other/x")
	equal(t, c.limit(session.Budget{Steps: 9}).wait().failure(), "")
}
