package httpapi

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

func formRoutes() []route {
	const one = "/api/session/{sessionID}/form/{formID}"
	return []route{
		jsonRoute(sessionOwner, "GET /api/session/{sessionID}/form", "session.form.list",
			"List a session's open questions", (*Server).listForms),
		jsonRoute(sessionOwner, "GET "+one, "session.form.get", "Get a form and its state", (*Server).getForm),
		noContentRoute(sessionOwner, "POST "+one+"/reply", "session.form.reply", "Answer a form", (*Server).replyForm),
		noContentRoute(sessionOwner, "DELETE "+one, "session.form.cancel", "Dismiss a form", (*Server).cancelForm),
		jsonRoute(locationUser, "GET /api/form", "form.list", "List a location's open questions", (*Server).locateForms),
	}
}

type inForm struct {
	inSession
	Form string `path:"formID" prefix:"frm_"`
}

type formReply struct {
	inForm
	Body protocol.FormReply
}

type formCancel struct {
	inForm
	Message string `query:"message" doc:"Goes to the model, and the turn goes on. Without it the turn ends."`
}

func (s *Server) listForms(ctx context.Context, in inSession) (protocol.Data[[]protocol.Form], error) {
	status, err := s.host.Status(ctx, in.Session)
	return data(formsOf(status.Requests)), err
}

func (s *Server) locateForms(ctx context.Context, in atLocation) (protocol.Located[[]protocol.Form], error) {
	return requestsAt(ctx, s, in, formsOf)
}

func (s *Server) getForm(ctx context.Context, in inForm) (protocol.Data[protocol.Form], error) {
	request, answer, err := s.host.Request(ctx, in.Session, in.Form)
	form := formOf(request)
	switch {
	case answer == nil:
		form.State.Status = "pending"
	case answer.Decision == session.Once:
		form.State = protocol.FormState{Status: "answered", Answer: answerOf(answer.Choices, request.Questions)}
	default:
		form.State = protocol.FormState{Status: "cancelled", Message: answer.Feedback}
	}
	return data(form), err
}

func (s *Server) replyForm(ctx context.Context, in formReply) error {
	request, answer, err := s.host.Request(ctx, in.Session, in.Form)
	if err != nil {
		return err
	}
	if answer != nil {
		return session.ErrSettled
	}
	choices, problem := choicesOf(in.Body.Answer, request.Questions)
	if problem != "" {
		return &protocol.Error{
			Status:  http.StatusBadRequest,
			Tag:     protocol.TagFormInvalidAnswer,
			ID:      in.Form,
			Message: problem,
		}
	}
	return s.host.Answer(ctx, in.Session, in.Form, session.Answer{Decision: session.Once, Choices: choices})
}

func (s *Server) cancelForm(ctx context.Context, in formCancel) error {
	return s.host.Answer(ctx, in.Session, in.Form, session.Answer{Decision: session.Reject, Feedback: in.Message})
}

func isForm(r session.Request) bool { return len(r.Questions) > 0 }

func fieldKey(question int) string { return "q" + strconv.Itoa(question) }

func formsOf(requests []session.Request) []protocol.Form {
	return each(slices.DeleteFunc(slices.Clone(requests), func(r session.Request) bool { return !isForm(r) }), formOf)
}

func formOf(r session.Request) protocol.Form {
	form := protocol.Form{
		ID:        r.ID,
		SessionID: r.Session,
		Title:     "Questions",
		Metadata:  protocol.FormMetadata{Kind: "question", Tool: protocol.CallRef{MessageID: r.Message, ID: r.Call}},
	}
	for i, q := range r.Questions {
		field := protocol.FormField{Key: fieldKey(i), Title: q.Header, Description: q.Text, Type: "string", Custom: true}
		if q.Multiple {
			field.Type = "multiselect"
		}
		field.Options = each(q.Options, func(o session.Option) protocol.FormOption {
			return protocol.FormOption{Value: o.Label, Label: o.Label, Description: o.Description}
		})
		form.Fields = append(form.Fields, field)
	}
	return form
}

// choicesOf returns the choices for each question. A question may be left unanswered. If
// the answer is invalid, problem is the message for the client.
func choicesOf(answer protocol.FormAnswer, questions []session.Question) (choices [][]string, problem string) {
	unused := maps.Clone(answer)
	for i, q := range questions {
		key := fieldKey(i)
		value, given := unused[key]
		delete(unused, key)
		switch {
		case !given:
			choices = append(choices, []string{})
		case q.Multiple:
			list, ok := stringList(value)
			if !ok {
				return nil, "Expected string array for form field: " + key
			}
			choices = append(choices, list)
		default:
			text, ok := value.(string)
			if !ok {
				return nil, "Expected string for form field: " + key
			}
			choices = append(choices, []string{text})
		}
	}
	if len(unused) > 0 {
		return nil, fmt.Sprintf("Unknown form field: %.100s", slices.Min(slices.Collect(maps.Keys(unused))))
	}
	return choices, ""
}

// stringList converts a decoded JSON value, and reports whether it is an array of strings.
func stringList(value any) ([]string, bool) {
	values, ok := value.([]any)
	if !ok {
		return nil, false
	}
	list := make([]string, len(values))
	for i, v := range values {
		list[i], ok = v.(string)
		if !ok {
			return nil, false
		}
	}
	return list, true
}

// answerOf is the inverse of choicesOf. questions may be nil, as it is for an event. A single
// choice then becomes a string and not a list.
func answerOf(choices [][]string, questions []session.Question) protocol.FormAnswer {
	answer := protocol.FormAnswer{}
	for i, choice := range choices {
		multiple := i < len(questions) && questions[i].Multiple
		switch {
		case len(choice) == 0:
			continue
		case len(choice) > 1 || multiple:
			answer[fieldKey(i)] = choice
		default:
			answer[fieldKey(i)] = choice[0]
		}
	}
	return answer
}
