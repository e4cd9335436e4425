package op

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWireNamesNeverChange(t *testing.T) {
	const want = `create op.Create, prompt op.Prompt, interrupt op.Interrupt, answer op.Answer, read op.Read, wake op.Wake,
		delete op.Delete, expire op.Expire, revert.begin op.Revert, budget.charge op.Charge, tree.use op.UseTree, seed op.Seed,
		resume lifecycle.Resume, change lifecycle.Change, switch lifecycle.Switch, instruct lifecycle.Instruct,
		viewed lifecycle.View, item.drop lifecycle.DropItem, item.delivery lifecycle.ChangeDelivery,
		revert.commit lifecycle.CommitRevert, budget.set lifecycle.SetBudget, budget.meter lifecycle.StartMeter,
		relay.register lifecycle.Register, relay.detach lifecycle.Detach, relay.title.adopt lifecycle.Adopt,
		relay.title.sync lifecycle.SyncTitle`
	for pair := range strings.SplitSeq(want, ",") {
		name, goType, _ := strings.Cut(strings.TrimSpace(pair), " ")
		request, err := DecodeRequest(name, []byte("{}"))
		must(t, err)
		got := fmt.Sprintf("%T", request)
		if command, ok := request.(Command); ok {
			got = fmt.Sprintf("%T", command.Command)
		}
		if got != goType {
			t.Errorf("%s decodes as %s, want %s", name, got, goType)
		}
	}
	if _, err := DecodeRequest("teleport", []byte("{}")); err == nil || !strings.Contains(err.Error(), "teleport") {
		t.Errorf("an unknown name gave %v", err)
	}
}

// An absent value and an empty one mean different things, and JSON confuses them easily.
func TestRequestsArriveAsTheyWereSent(t *testing.T) {
	requests := []Request{
		Command{lifecycle.Change{Title: new(""), Rules: &[]session.Rule{}, Archived: new(false), Metadata: json.RawMessage(`{"a":"<b>"}`)}},
	}
	for _, k := range kinds {
		zero, err := k.decodeRequest([]byte("{}"))
		must(t, err)
		requests = append(requests, zero)
	}
	for _, sent := range requests {
		name, err := Name(sent)
		must(t, err)
		body, err := EncodeRequest(sent)
		must(t, err)
		got, err := DecodeRequest(name, body)
		must(t, err)
		if diff := cmp.Diff(sent, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAViewComesBackWhole(t *testing.T) {
	sent := View{
		State: &lifecycle.State{Next: 3}, Stuck: true, NoWorkspace: true, Node: "a:1",
		Draft: []session.Delta{{PartRef: session.PartRef{Message: "msg_1"}, Text: "So far"}},
	}
	body, err := EncodeReply(sent)
	must(t, err)
	got, err := DecodeReply(Read{}, body)
	must(t, err)
	if diff := cmp.Diff(Reply(sent), got); diff != "" {
		t.Error(diff)
	}
}

func TestAnErrorKeepsItsKinds(t *testing.T) {
	cause := fmt.Errorf("%w: %w", session.ErrConflict, session.ErrBusy)
	got := EncodeError(cause)
	if got.Error() != cause.Error() || strings.Join(got.Kinds, " ") != "busy conflict" {
		t.Errorf("got %#v", got)
	}
	if !errors.Is(got, session.ErrConflict) || !errors.Is(got, session.ErrBusy) || errors.Is(got, session.ErrInvalid) {
		t.Errorf("%#v wraps %v", got, got.Unwrap())
	}
}

type recorder struct{ sent []Envelope }

func (r *recorder) Send(_ context.Context, e Envelope) (Reply, error) {
	r.sent = append(r.sent, e)
	return Done{}, nil
}

func (*recorder) Wake(string, Wake) {}

func TestARequestCarriesItsCaller(t *testing.T) {
	var sessions recorder
	caller := identity.Caller{Kind: identity.Viewer}
	must(t, Do(identity.With(t.Context(), caller), &sessions, "ses_1", lifecycle.Detach{}))
	want := []Envelope{{Session: "ses_1", Caller: caller, Request: Command{lifecycle.Detach{}}}}
	if diff := cmp.Diff(want, sessions.sent); diff != "" {
		t.Error(diff)
	}
}

func TestACommandWithNoWireNameIsRefusedOnOneNodeToo(t *testing.T) {
	var sessions recorder
	if err := Do(t.Context(), &sessions, "ses_1", lifecycle.Joined{}); err == nil || len(sessions.sent) > 0 {
		t.Errorf("got %v, and %d requests were sent", err, len(sessions.sent))
	}
}
