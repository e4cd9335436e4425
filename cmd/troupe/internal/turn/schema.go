package turn

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/base/answer"
)

// maxCorrections is how often the model is told that its answer has not passed the schema.
const maxCorrections = 3

// checkAnswer does for a plain turn what the host does for a task: it has the model correct
// its answer until that passes the schema, and keeps it as the result.
func (f *follower) checkAnswer(ctx, stop context.Context, schema *answer.Schema) error {
	for corrections := 0; ; corrections++ {
		f.flush()
		result, problem := schema.Check(f.said)
		if problem == nil {
			f.result = result
			return nil
		}
		if corrections == maxCorrections {
			return f.finishWith(&session.Failure{Type: session.FailureSchema, Message: "the answer " + problem.Error()})
		}
		f.said = ""
		f.outcome = ""
		correction := client.Prompt{Text: fmt.Sprintf("Your answer %v.\n\n%s", problem, schema.Instruction())}
		t, err := f.start(ctx, stop, correction, "")
		if err != nil {
			return f.finishWith(err)
		}
		err = f.follow(ctx, stop, t)
		t.Detach()
		if err != nil {
			return err
		}
	}
}
