package tool

import (
	_ "embed"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

// The limits on one call, which a person has to read.
const (
	maxQuestions     = 16
	maxOptions       = 32
	maxQuestionBytes = 32 << 10
)

//go:embed question.md
var questionDescription string

type questionArgs struct {
	Questions []struct {
		Question string           `json:"question"`
		Header   string           `json:"header"`
		Options  []session.Option `json:"options"`
		Multiple bool             `json:"multiple"`
	} `json:"questions"`
}

func question() Tool {
	return define(Tool{
		Name:        "question",
		Description: describe(questionDescription, map[string]any{"Questions": maxQuestions, "Options": maxOptions}),
		Action:      "question",
		Repeatable:  true,
		Parameters: []byte(`{"type": "object", "properties": {
			"questions": {"type": "array", "minItems": 1, "description": "The questions, in the order to ask them", "items": {
				"type": "object", "properties": {
					"question": {"type": "string", "description": "The whole question"},
					"header": {"type": "string", "description": "A title of one to three words"},
					"options": {"type": "array", "description": "Suggested answers; may be empty", "items": {
						"type": "object", "properties": {
							"label": {"type": "string", "description": "The answer, in a few words"},
							"description": {"type": "string", "description": "What choosing it would mean"}
						}, "required": ["label", "description"], "additionalProperties": false}},
					"multiple": {"type": "boolean", "description": "Let the user choose several options"}
				}, "required": ["question", "header", "options"], "additionalProperties": false}}
		}, "required": ["questions"], "additionalProperties": false}`),
	}, planQuestion)
}

func planQuestion(_ *Env, args questionArgs) (*Plan, error) {
	if len(args.Questions) > maxQuestions {
		return nil, failf("Ask at most %d questions at a time.", maxQuestions)
	}
	plan := &Plan{Access: []permission.Access{{Action: "question", Resources: []string{"*"}, Save: []string{"*"}}}}
	size := 0
	for i, q := range args.Questions {
		if strings.TrimSpace(q.Question) == "" {
			return nil, failf("Question %d is empty.", i+1)
		}
		if len(q.Options) > maxOptions {
			return nil, failf("Question %d has more than %d options.", i+1, maxOptions)
		}
		size += len(q.Question) + len(q.Header)
		for _, option := range q.Options {
			size += len(option.Label) + len(option.Description)
		}
		plan.Questions = append(plan.Questions,
			session.Question{Header: q.Header, Text: q.Question, Options: q.Options, Multiple: q.Multiple})
	}
	if size > maxQuestionBytes {
		return nil, failf("The questions have %d bytes, and the limit is %d.", size, maxQuestionBytes)
	}
	return plan, nil
}
