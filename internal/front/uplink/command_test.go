package uplink

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/relay/wire"
)

const (
	orgA = "aaaaaaaa-0000-4000-8000-000000000000"
	orgB = "bbbbbbbb-0000-4000-8000-000000000000"
	orgC = "cccccccc-0000-4000-8000-000000000000"
)

// v1 returns strict data with the given members.
func v1(members string) string { return `{"protocolVersion":1,` + members + `}` }

func (r *rig) createRemotely(beside, data string) string {
	r.Helper()
	outcome := r.command(wire.CreateSession, beside, data)
	id := gjson.Get(outcome, "sessionID").Str
	equal(r.T, outcome, v1(`"sessionID":"`+id+`"`))
	return id
}

func (r *rig) count() int {
	r.Helper()
	all, err := r.host.List(r.ctx, actors.ListQuery{})
	must(r.T, err)
	return len(all)
}

func TestBadCommandsGetTheProtocolsErrorsAndChangeNothing(t *testing.T) {
	r, id := connected(t)
	before := r.status(id).Seq
	text := `"parts":[{"type":"text","text":"hi"}]`
	for _, c := range []struct{ name, session, data, want string }{
		{"suggestion_accept", id, `{}`, "unknown command: suggestion_accept"},
		{"send_message", id, `[]`, "invalid send_message data: it is not of the expected form"},
		{"send_message", id, `{` + text + `}`, "invalid send_message data: sessionID is missing"},
		{"send_message", id, `{"sessionID":"` + id + `","parts":[]}`, "invalid send_message data: parts has no text"},
		{"send_message", id, `{"sessionID":"` + id + `","parts":"hi"}`, "invalid send_message data: parts has the wrong type"},
		{"send_message", id, `{"sessionID":"` + id + `","parts":[{"type":"file"}]}`, "invalid send_message data: this host takes only"},
		{"send_message", id, `{"sessionID":"` + id + `","model":{},` + text + `}`, "invalid send_message data: model needs"},
		{"send_message", id, `{"sessionID":"` + id + `","agent":"nobody",` + text + `}`, "failed to send message: "},
		{"send_message", id, `{"sessionID":"` + id + `","model":"kilocode/x",` + text + `}`, "failed to send message: "},
		{"send_message", "", message("ses_none", "hi"), "session not owned by this CLI"},
		{"permission_respond", id, `{"requestID":"per_1","reply":"withdrawn"}`, "invalid permission_respond data: reply must"},
		{"permission_respond", id, `{"requestID":"per_1","reply":"once"}`, "request per_1 is not pending"},
		{"question_reply", id, `{"requestID":"frm_1"}`, "invalid question_reply data: answers is missing"},
		{"question_reject", id, `{}`, "invalid question_reject data: requestID is missing"},
		{"interrupt", "", `{}`, "invalid interrupt command"},
		{"list_commands", "", bare, "invalid list_commands request"},
		{"list_commands", id, v1(`"more":1`), "invalid list_commands request"},
		{"list_commands", "ses_none", bare, "failed to list commands"},
		{"send_command", id, `{"command":"greet","arguments":""}`, "invalid send_command request"},
		{"send_command", id, v1(`"command":"none","arguments":""`), "unknown slash command"},
		{"send_command", id, v1(`"command":"greet","arguments":"","messageID":"x"`), "failed to send command"},
		{"list_models", id, `{"protocolVersion":2}`, "invalid list_models command"},
		{"list_models", "ses_none", bare, "failed to list models"},
		{"exit_cli", id, `{}`, "invalid exit_cli command"},
		{"exit_cli", "", bare, "invalid exit_cli command"},
		{"exit_cli", "ses_none", bare, "session not owned by this CLI"},
		{"create_session", "ses_none", bare, "failed to create session"},
		{"create_session", "", v1(`"agent":"nobody"`), "failed to create session"},
		{"create_session", "", v1(`"model":{"providerID":"none","modelID":"x"}`), "failed to create session"},
		{"create_session", "", v1(`"model":{"providerID":"test","modelID":"large","variant":"none"}`), "failed to create session"},
	} {
		if got := r.command(c.name, c.session, c.data); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s %s: got %q, want %q", c.name, c.data, got, c.want)
		}
	}
	for _, data := range []string{
		`null`, `{}`, `{"protocolVersion":"1"}`, `{"protocolVersion":2}`, v1(`"directory":"/"`), v1(`"cloneFromKiloSessionId":"ses_1"`),
		v1(`"Agent":"plan"`), v1(`"agent":null`), v1(`"agent":""`), v1(`"variant":"deep"`), v1(`"orgId":"ours"`), v1(`"orgId":"{` + orgA + `}"`),
		v1(`"model":"test/large"`), v1(`"model":{"providerID":"test"}`), v1(`"model":{"providerID":"test","modelID":"large","more":1}`),
	} {
		if got := r.command(wire.CreateSession, "", data); got != "invalid create_session command" {
			t.Errorf("%s: got %q", data, got)
		}
	}
	equal(t, r.status(id).Seq, before)
	equal(t, r.count(), 1)
}

func TestACreatedSessionIsClaimedBeforeTheAnswer(t *testing.T) {
	r, _ := connected(t)
	other, err := r.host.Create(r.ctx, actors.NewSession{Directory: t.TempDir()})
	must(t, err)
	created := r.host.Subscribe("")
	defer created.Close()
	id := r.createRemotely(other.ID, v1(`"agent":"plan","model":{"providerID":"test","modelID":"large","variant":"deep"},"orgId":"`+orgA+`"`))

	for {
		e, err := created.Next(r.ctx)
		must(t, err)
		if e.Session == id {
			equal(t, e.Data.(session.Created).Setup, session.Setup{
				Directory: other.Directory, Project: other.Project, Agent: "plan",
				Model: session.ModelRef{Provider: "test", ID: "large", Variant: "deep"}, Metadata: []byte(`{"orgId":"` + orgA + `"}`),
			})
			break
		}
	}
	frames := r.relay.received("")
	claim := slices.IndexFunc(frames, func(f wire.Frame) bool {
		return slices.ContainsFunc(f.Sessions, func(s wire.Session) bool { return s.ID == id && wire.IsDefaultTitle(s.Title) })
	})
	if answer := slices.IndexFunc(frames, func(f wire.Frame) bool { return f.Type == wire.TypeResponse }); claim < 0 || claim > answer {
		t.Errorf("the claim is frame %d, and the answer frame %d", claim, answer)
	}
	equal(t, r.relay.posted("ingest", id)[0].org, orgA)
	equal(t, r.info(r.createRemotely("", bare)).Directory, r.options.Directory)
}

func TestTheOrganizationIsTheMetadatasThenTheHostsThenTheAccounts(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct{ metadata, env, account, want string }{
		{`{"orgId":"` + orgA + `"}`, orgB, orgC, orgA},
		{`{"orgId":"ours"}`, orgB, orgC, orgB},
		{`{"orgId":7}`, "ours", orgC, orgC},
		{`{}`, "", "personal", ""},
	} {
		info, err := r.host.Create(r.ctx, actors.NewSession{Directory: r.options.Directory, Metadata: []byte(c.metadata)})
		must(t, err)
		r.relay.with(func(s *relayState) { s.account = c.account })
		r.options.Org = c.env
		r.start()
		r.awaitSynced(info.ID)
		equal(t, r.relay.posted("ingest", info.ID)[0].org, c.want)

		must(t, r.host.Change(r.ctx, info.ID, session.Changed{Metadata: []byte(`{"orgId":"` + orgC + `"}`)}))
		r.until("the new organization", func() bool { return r.info(info.ID).Remote.Registered.Org == orgC })
		r.stop()
	}
}

func TestARefusedOrganizationLeavesNoOrphan(t *testing.T) {
	r, id := connected(t)
	r.relay.with(func(s *relayState) {
		s.answer = func(p post) int {
			if p.org == orgB {
				return http.StatusForbidden
			}
			return 0
		}
	})
	equal(t, r.command(wire.CreateSession, "", v1(`"orgId":"`+orgB+`"`)), "failed to create session")
	equal(t, r.count(), 1)
	for _, beat := range r.relay.received(wire.TypeHeartbeat) {
		equal(t, len(beat.Sessions), 1)
	}

	// A local session goes on without it, titles and all.
	must(t, r.host.Change(r.ctx, id, session.Changed{Title: new("Renamed"), Metadata: []byte(`{"orgId":"` + orgB + `"}`)}))
	r.until("the title and a refusal", func() bool { return r.relay.title(id) == "Renamed" && len(r.relay.posted("ingest", id)) > 1 })
	equal(t, r.info(id).Remote.Registered.Org, "")
}

func TestMessagesAreAdmittedInOrderWithTheirAgentAndModel(t *testing.T) {
	r, id := connected(t)
	r.say(id, "hold")
	r.until("the stream", func() bool { return r.said(id) == "hold | so far" })
	var want, orders []string
	for i := range 20 {
		want, orders = append(want, fmt.Sprint(i)), append(orders, r.order(wire.SendMessage, "", message(id, fmt.Sprint(i))))
	}
	last := `{"sessionID":"` + id + `","agent":"plan","model":{"providerID":"test","modelID":"large"},"variant":"deep",` +
		`"parts":[{"type":"text","text":"a"},{"type":"text","text":"b"}],"more":1}`
	for _, order := range append(orders, r.order(wire.SendMessage, id, last)) {
		equal(t, r.outcome(order), "{}")
	}
	inbox, err := r.host.Inbox(r.ctx, id)
	must(t, err)
	var got []string
	for _, item := range inbox {
		got = append(got, item.Input.Text)
	}
	equal(t, got, append(want, "a\nb"))
	equal(t, r.info(id).Agent, "plan")
	equal(t, r.info(id).Model, session.ModelRef{Provider: "test", ID: "large", Variant: "deep"})
}

func TestRequestsAreAnswered(t *testing.T) {
	r, _ := connected(t)
	for _, c := range []struct{ prompt, status, command, members, story string }{
		{"ask", "permission", wire.PermissionRespond, `"reply":"once"`, "ask | shell | done | succeeded"},
		{"ask", "permission", wire.PermissionRespond, `"reply":"reject"`, "ask | shell | interrupted"},
		{"ask", "permission", wire.PermissionRespond, `"reply":"reject","message":"not now"`, "ask | shell | done | succeeded"},
		{"delegate", "permission", wire.PermissionRespond, `"reply":"always"`, "delegate | subagent | done | succeeded"},
		{"question", "question", wire.QuestionReply, `"answers":[["B"]]`, "question | question | done | succeeded"},
		{"question", "question", wire.QuestionReject, `"more":1`, "question | question | interrupted"},
	} {
		id := r.create("Asking")
		r.say(id, c.prompt)
		r.awaitClaim(id, c.status)
		request := `{"requestID":"` + r.status(id).Requests[0].ID + `",`
		if c.status == "permission" {
			equal(t, r.command(wire.QuestionReject, id, request+`"more":1}`), "invalid question_reject data: the request is of another kind")
		}
		equal(t, r.command(c.command, "", request+c.members+"}"), "{}")
		equal(t, r.story(id), c.story)
		r.awaitClaim(id, "idle")
	}
}

func TestSlashCommandsAreListedAndRun(t *testing.T) {
	r, id := connected(t)
	list := gjson.Get(r.command(wire.ListCommands, id, bare), "commands")
	equal(t, list.Get(`#(name=="greet")`).Raw, `{"name":"greet","description":"Greets","source":"command","hints":["$1"]}`)
	equal(t, list.Get("0.name").Str, "compact")

	greet := v1(`"command":"greet","arguments":"you","messageID":"msg_1","model":{"providerID":"test","modelID":"large"}`)
	for range 2 {
		equal(t, r.command(wire.SendCommand, id, greet), "{}")
		equal(t, r.story(id), "hello you | echo hello you | succeeded")
	}
	equal(t, r.info(id).Model.ID, "large")
	equal(t, r.command(wire.SendCommand, id, v1(`"command":"compact","arguments":""`)), "{}")
	r.story(id)
	compactions, err := r.host.Messages(r.ctx, id, actors.MessageQuery{Kind: session.CompactionMessage})
	must(t, err)
	equal(t, len(compactions), 1)
}

func TestTheListOfCommandsIsBoundedAndKeepsCompact(t *testing.T) {
	r := newRig(t)
	commands := object{}
	for i := range wire.MaxSlashCommands + 1 {
		commands[fmt.Sprint("a", i)] = object{"template": "hi"}
	}
	must(t, os.WriteFile(filepath.Join(r.options.Directory, "opencode.json"), wire.JSON(object{"commands": commands}), 0o600))
	r.start()
	names := gjson.Get(r.command(wire.ListCommands, r.create(""), bare), "commands.#.name").Array()
	equal(t, len(names), wire.MaxSlashCommands)
	equal(t, names[len(names)-1].Str, "compact")
}

func TestModelsAndAgentsAreListed(t *testing.T) {
	r, id := connected(t)
	const shown = `[all.#(id=="test").models.large,default.test,defaultModel.modelID,currentModel.model.modelID,agents.#.name,truncated]`
	large := `{"id":"large","providerID":"test","name":"Large","variants":{"deep":{}}}`
	equal(t, gjson.Get(r.command(wire.ListModels, "", bare), shown).Raw, `[`+large+`,"small","small",["build","plan"],false]`)
	r.say(id, "hi")
	r.story(id)
	equal(t, gjson.Get(r.command(wire.ListModels, id, bare), shown).Raw, `[`+large+`,"small","small","small",["build","plan"],false]`)
}

func TestTooManyModelsAreTruncated(t *testing.T) {
	models := make([]config.ModelInfo, 8000)
	for i := range models {
		models[i] = config.ModelInfo{Provider: "p", ID: fmt.Sprint("model-", i)}
	}
	out := wire.Models{Default: map[string]string{}}
	addModels(&out, []config.ProviderInfo{{ID: "p"}}, models)
	if size := len(wire.JSON(out)); !out.Truncated || size > wire.MaxCatalogBytes || size < wire.MaxCatalogBytes*9/10 {
		t.Errorf("truncated is %v, with %d bytes", out.Truncated, size)
	}
}

func TestCommandsBeyondTheLimitAreRefused(t *testing.T) {
	r, id := connected(t)
	r.order(wire.SendCommand, id, v1(`"command":"slow","arguments":""`))
	for range wire.MaxPendingCommands - 1 {
		r.order(wire.SendMessage, id, message(id, "behind it"))
	}
	equal(t, r.command(wire.ListModels, "", bare), "too many commands are under way")
}
