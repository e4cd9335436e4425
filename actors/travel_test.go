package actors

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

func TestEveryOperationCanTravel(t *testing.T) {
	sent := regexp.MustCompile(`(\w+)\) perform\(c \*coordinator|(?:\.command\(ctx, [\w.]+, |commandOp\{)lifecycle\.(\w+)`)
	files, err := filepath.Glob("*.go")
	must(t, err)
	found := 0
	for _, file := range files {
		source, err := os.ReadFile(file)
		must(t, err)
		for _, match := range sent.FindAllStringSubmatch(string(source), -1) {
			if name := match[1] + match[2]; !strings.HasSuffix(file, "_test.go") && name != "commandOp" {
				if found++; travellers[name] == nil {
					t.Errorf("%s, in %s, is not one of the travellers", name, file)
				}
			}
		}
	}
	if found < len(travellers) {
		t.Errorf("only %d operations were found", found)
	}
}

// echo is a node that hands each request to a function.
type echo struct {
	port.Node
	answer func(operation) result[any]
}

func (e echo) Ask(_ context.Context, _ string, text []byte, _ port.Manner) ([]byte, error) {
	op, err := decodeOperation(text)
	if err != nil {
		return nil, err
	}
	return json.Marshal(e.answer(op))
}

// An absent value and an empty one mean different things, and JSON confuses them easily.
func TestOperationsArriveAsTheyWereSent(t *testing.T) {
	ops := []operation{
		commandOp{lifecycle.Change{Title: new(""), Rules: &[]session.Rule{}, Archived: new(false), Metadata: json.RawMessage(`{"a":"<b>"}`)}},
	}
	for _, kind := range travellers {
		zero := reflect.Zero(kind).Interface()
		if op, ok := zero.(operation); ok {
			ops = append(ops, op)
		} else {
			ops = append(ops, commandOp{zero.(lifecycle.Command)})
		}
	}
	for _, sent := range ops {
		_, err := askOwner[any](t.Context(), echo{answer: func(got operation) (r result[any]) {
			if diff := cmp.Diff(sent, got); diff != "" {
				t.Errorf("%T: %s", sent, diff)
			}
			return r
		}}, "ses_x", sent)
		must(t, err)
	}
}

func TestAViewAndAnErrorComeBackWhole(t *testing.T) {
	sent := view{
		state: &lifecycle.State{Next: 3}, stuck: true, homeless: true, node: "a:1",
		draft: []lifecycle.Part{{PartRef: session.PartRef{Message: "msg_1"}, Text: "So far"}},
	}
	cause := fmt.Errorf("%w: %w", session.ErrConflict, session.ErrBusy)
	got, err := askOwner[view](t.Context(), echo{answer: func(operation) result[any] {
		return result[any]{sent, farErrorOf(cause)}
	}}, "ses_x", viewOp{})
	if !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, want %+v", got, sent)
	}
	if err.Error() != cause.Error() || !errors.Is(err, session.ErrConflict) || !errors.Is(err, session.ErrBusy) || errors.Is(err, session.ErrInvalid) {
		t.Errorf("got %#v", err)
	}
}
