package httpapi

import (
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

func TestPermission(t *testing.T) {
	r := newRig(t, "")
	id, events := r.create("{}"), r.subscribe("")
	r.prompt(id, "ask")
	asked := parse[protocol.Permission](r, string(events.last(protocol.EventPermissionAsked).event().Data))
	list := "/api/session/" + id + "/permission"
	path := list + "/" + asked.ID
	equal(t, "resources", asked.Resources, []string{"echo hi"})
	equal(t, "one", get[protocol.Permission](r, path), asked)
	equal(t, "the session's", get[[]protocol.Permission](r, list), []protocol.Permission{asked})
	equal(t, "the location's", idsAt(r, "/api/permission/request"), []string{asked.ID})
	equal(t, "another location's", idsAt(r, "/api/permission/request?location[directory]=/"), []string{})
	equal(t, "forms", idsAt(r, "/api/form"), []string{})

	r.refused(400, protocol.TagInvalidRequest, "withdrawn", "POST "+path+"/reply", `{"decision":"withdrawn"}`)
	r.call(204, "POST "+path+"/reply", `{"decision":"always"}`)
	equal(t, "reply", parse[protocol.PermissionRepliedData](r, string(events.last(protocol.EventPermissionReplied).event().Data)).Reply, session.Always)
	r.wait(id)
	r.refused(404, protocol.TagPermissionNotFound, asked.ID, "POST "+path+"/reply", `{"decision":"once"}`)
	r.refused(404, protocol.TagPermissionNotFound, asked.ID, "GET "+path, "")
	r.refused(404, protocol.TagPermissionNotFound, "per_none", "POST "+list+"/per_none/reply", `{"decision":"once"}`)

	saved := idsAt(r, "/api/permission/saved")
	equal(t, "saved", len(saved), 1)
	equal(t, "another project's", idsAt(r, "/api/permission/saved?projectID=other"), []string{})
	r.call(204, "DELETE /api/permission/saved/"+saved[0], "")
	equal(t, "saved", idsAt(r, "/api/permission/saved"), []string{})
}

func TestForm(t *testing.T) {
	r := newRig(t, "")
	id, events := r.create("{}"), r.subscribe("")
	list := "/api/session/" + id + "/form"
	ask := func() protocol.Form {
		r.prompt(id, "question")
		return parse[protocol.FormCreatedData](r, string(events.last(protocol.EventFormCreated).event().Data)).Form
	}
	form := ask()
	path := list + "/" + form.ID
	equal(t, "fields", each(form.Fields, func(f protocol.FormField) string { return f.Key + " " + f.Type }), []string{"q0 string", "q1 multiselect"})
	equal(t, "the session's", get[[]protocol.Form](r, list), []protocol.Form{form})
	equal(t, "the location's", idsAt(r, "/api/form"), []string{form.ID})
	equal(t, "permissions", idsAt(r, "/api/session/"+id+"/permission"), []string{})
	equal(t, "state", get[protocol.Form](r, path).State.Status, "pending")
	for key, body := range map[string]string{"q0": `{"q0":5}`, "q1": `{"q1":"A"}`, "array": `{"q1":[1]}`, "q2": `{"q2":"A"}`} {
		r.refused(400, protocol.TagFormInvalidAnswer, key, "POST "+path+"/reply", `{"answer":`+body+`}`)
	}

	r.call(204, "POST "+path+"/reply", `{"answer":{"q0":"my own","q1":["B"]}}`)
	events.until(protocol.EventFormReplied)
	r.wait(id)
	equal(t, "state", get[protocol.Form](r, path).State, protocol.FormState{Status: "answered", Answer: protocol.FormAnswer{"q0": "my own", "q1": []any{"B"}}})
	r.refused(409, protocol.TagFormAlreadySettled, form.ID, "POST "+path+"/reply", `{"answer":{}}`)
	r.refused(409, protocol.TagFormAlreadySettled, form.ID, "DELETE "+path, "")
	r.refused(404, protocol.TagFormNotFound, "frm_none", "DELETE "+list+"/frm_none", "")

	path = list + "/" + ask().ID
	r.call(204, "DELETE "+path+"?message=later", "")
	events.until(protocol.EventFormCancelled)
	equal(t, "state", get[protocol.Form](r, path).State, protocol.FormState{Status: "cancelled", Message: "later"})
}
