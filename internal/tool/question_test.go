package tool

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
)

func TestQuestion(t *testing.T) {
	f := newFixture(t, nil)
	asking := func(questions, options int, text string) input {
		q := input{
			"question": text, "header": "Size", "multiple": true,
			"options": slices.Repeat([]input{{"label": "S", "description": "Small"}}, options),
		}
		return input{"questions": slices.Repeat([]input{q}, questions)}
	}
	plan, err := f.plan(question(), asking(1, 1, "Which?"))
	f.must(err)
	want := []session.Question{{Header: "Size", Text: "Which?", Multiple: true, Options: []session.Option{{Label: "S", Description: "Small"}}}}
	if diff := cmp.Diff(want, plan.Questions); diff != "" || plan.Run != nil {
		t.Errorf("has Run: %v\n%s", plan.Run != nil, diff)
	}
	f.fails(question(), asking(0, 1, "?"), "questions: minItems")
	f.fails(question(), asking(1, 1, " "), "is empty")
	f.fails(question(), asking(maxQuestions+1, 1, "?"), "at most")
	f.fails(question(), asking(1, maxOptions+1, "?"), "options")
	f.fails(question(), asking(1, 1, strings.Repeat("?", maxQuestionBytes)), "the limit is")
}
