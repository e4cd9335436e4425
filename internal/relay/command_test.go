package relay

import (
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/relay/wire"
)

func (s *socket) command(name, more string) {
	s.send("{'type':'command','id':'c','command':'%s'%s}", name, more)
}

func refusedWith(code string) string {
	return "{'type':'response','id':'c','result':null,'error':{'source':'relay','code':'" + code + "'}}"
}

const exit = ",'sessionId':'s','data':{'protocolVersion':1}"

func TestCommandsFindTheirHost(t *testing.T) {
	inWorld(t, func(w *world) {
		first, owner := w.host(w.ada, "1"), w.host(w.ada, "2", "s")
		a, b := w.viewer(w.ada, "a"), w.viewer(w.ada, "b")
		a.command("create_session", "")
		first.gets("{'type':'command','command':'create_session','data':{}}")
		a.command("create_session", ",'connectionId':'2'")
		owner.gets("{'command':'create_session','connectionId':null}")

		// Both viewers call their command "c".
		a.command("interrupt", ",'sessionId':'s','data':{'x':1}")
		ofA := owner.gets("{'sessionId':'s','data':{'x':1}}")
		b.command("interrupt", ",'sessionId':'s','connectionId':'2'")
		ofB := owner.gets("{'sessionId':'s'}")
		first.send("{'type':'response','id':'%s','result':'from the wrong host'}", ofA)
		owner.send("{'type':'response','id':'%s','result':'b'}", ofB)
		owner.send("{'type':'response','id':'%s','result':'a'}", ofA)
		owner.send("{'type':'response','id':'%s','result':'twice'}", ofA)
		a.gets("{'id':'c','result':'a'}")
		b.gets("{'id':'c','result':'b'}")
	})
}

func TestTheRelayRefusesCommands(t *testing.T) {
	inWorld(t, func(w *world) {
		other, owner, viewer := w.host(w.ada, "1"), w.host(w.ada, "2", "s"), w.viewer(w.ada, "v")
		// This frame just fits, until the relay gives it a longer id.
		huge := ",'data':'" + strings.Repeat("x", wire.MaxFrameBytes-70) + "'"
		for _, c := range [][3]string{
			{"shell", "", refusedWith("COMMAND_NOT_ALLOWED")},
			{"exit_cli", ",'data':{'protocolVersion':1}", refusedWith("INVALID_COMMAND")},
			{"exit_cli", ",'sessionId':'s','data':{'protocolVersion':2}", refusedWith("INVALID_COMMAND")},
			{"exit_cli", ",'sessionId':'s','data':{'protocolVersion':1,'force':1}", refusedWith("INVALID_COMMAND")},
			{"send_message", huge, refusedWith("INVALID_COMMAND")},
			{"interrupt", ",'sessionId':'s','connectionId':'1'", refusedWith("SESSION_OWNER_CHANGED")},
			{"interrupt", ",'sessionId':'unknown'", "{'error':'Session owner not found'}"},
			{"interrupt", ",'connectionId':'unknown'", "{'error':'Session owner not found'}"},
		} {
			viewer.command(c[0], c[1])
			viewer.gets(c[2])
		}
		other.gets()
		owner.gets()
	})
}

func TestAHostsResponseIsTranslated(t *testing.T) {
	inWorld(t, func(w *world) {
		host, viewer := w.host(w.ada, "h", "s"), w.viewer(w.ada, "v")
		result := func(size int) string { return ",'result':'" + strings.Repeat("x", size-2) + "'" }
		const failed = "{'error':{'source':'cli','message':'Command failed','code':null,'stack':null}}"
		for _, c := range [][3]string{
			{"interrupt", "", "{'result':{}}"},
			{"interrupt", ",'result':1,'error':null", "{'result':1,'error':null}"},
			{"interrupt", ",'error':'no'", "{'error':'no','result':null}"},
			{"interrupt", ",'error':{'source':'relay','code':'X','stack':'s'}", failed},
			{"interrupt", result(wire.MaxFrameBytes), failed},
			{"list_models", ",'error':'unknown command: list_models'", "{'error':'unknown command: list_models'}"},
			{"create_session", ",'error':'unknown command: create_session'", refusedWith("CLI_UPGRADE_REQUIRED")},
			{"list_models", result(wire.MaxCatalogBytes), "{'error':null}"},
			{"list_models", result(wire.MaxCatalogBytes + 1), refusedWith("CATALOG_TOO_LARGE")},
			{"list_commands", result(wire.MaxFrameBytes), refusedWith("CATALOG_TOO_LARGE")},
		} {
			viewer.command(c[0], "")
			host.send("{'type':'response','id':'%s'%s}", host.gets("{}"), c[1])
			viewer.gets(c[2])
		}
	})
}

func TestAPendingCommandAlwaysEnds(t *testing.T) {
	const beat = "{'event':'sessions.heartbeat'}"
	for name, c := range map[string]struct {
		command string
		then    func(w *world, owner, other *socket)
		want    []string
	}{
		"expiry": {"interrupt", func(w *world, owner, other *socket) {
			w.pass(20 * time.Second)
			owner.beat("s")
			other.beat()
			w.pass(15 * time.Second)
		}, []string{beat, beat, refusedWith("COMMAND_EXPIRED")}},
		"disconnection": {"interrupt", func(_ *world, owner, _ *socket) { owner.drop() },
			[]string{"{'error':'CLI disconnected'}", "{'event':'cli.disconnected'}"}},
		"new owner": {"exit_cli", func(_ *world, _, other *socket) { other.beat("s") },
			[]string{refusedWith("SESSION_OWNER_CHANGED"), beat}},
		"exit by release": {"exit_cli", func(_ *world, owner, _ *socket) { owner.beat() },
			[]string{"{'result':{}}", beat}},
		"exit by disconnection": {"exit_cli", func(_ *world, owner, _ *socket) { owner.drop() },
			[]string{"{'result':{}}", "{'event':'cli.disconnected'}"}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				owner, other, viewer := w.host(w.ada, "1", "s"), w.host(w.ada, "2"), w.viewer(w.ada, "v")
				viewer.command(c.command, exit)
				id := owner.gets("{}")
				c.then(w, owner, other)
				owner.send("{'type':'response','id':'%s','result':'late'}", id)
				viewer.gets(c.want...)
			})
		})
	}
}

func TestPendingCommandsAreLimited(t *testing.T) {
	inWorld(t, func(w *world) {
		host, viewer := w.host(w.ada, "h"), w.viewer(w.ada, "v")
		viewer.command("list_models", "")
		id := host.gets("{}")
		viewer.command("list_models", "")
		viewer.gets(refusedWith("CATALOG_REQUEST_PENDING"))
		for range wire.MaxPendingCommands - 1 {
			viewer.command("interrupt", "")
			host.gets("{}")
		}
		viewer.command("interrupt", ",'mutationId':'m'")
		viewer.gets(refusedWith("PENDING_COMMAND_LIMIT"))

		bobs := w.host(w.bob, "h")
		w.viewer(w.bob, "v").command("interrupt", "")
		bobs.gets("{'type':'command'}")
		host.send("{'type':'response','id':'%s'}", id)
		viewer.command("interrupt", ",'mutationId':'m'") // A refusal is not an outcome.
		host.gets("{'mutationId':'m'}")
	})
}

func TestAMutationRunsOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		const mutation, created = ",'mutationId':'m'", "{'id':'c','result':{'sessionID':'new'}}"
		host, viewer := w.host(w.ada, "h"), w.viewer(w.ada, "v")
		viewer.command("create_session", mutation)
		id := host.gets("{'mutationId':'m'}")
		viewer.drop()
		viewer = w.viewer(w.ada, "v")
		viewer.command("create_session", mutation)
		viewer.gets(refusedWith("COMMAND_ALREADY_PENDING"))
		host.send("{'type':'response','id':'%s','result':{'sessionID':'new'}}", id)
		viewer.command("create_session", mutation)
		viewer.gets(created)
		viewer.command("create_session", ",'mutationId':'"+strings.Repeat("m", 129)+"'")
		host.gets()

		viewer.command("interrupt", ",'mutationId':'large'")
		host.send("{'type':'response','id':'%s','result':{'x':'%s'}}", host.gets("{}"), strings.Repeat("x", maxOutcomeBytes))
		viewer.command("interrupt", ",'mutationId':'large'")
		viewer.gets("{'result':{}}", "{'result':{'x':null}}")

		// The relay dies with a command at the host, and so never settles it.
		viewer.command("interrupt", ",'mutationId':'unanswered'")
		hub, err := w.server.hub("ada")
		w.must(err)
		hub.mu.Lock()
		clear(hub.pending)
		hub.mu.Unlock()
		w.restart()

		host, viewer = w.host(w.ada, "h"), w.viewer(w.ada, "v")
		viewer.command("create_session", mutation)
		viewer.command("interrupt", ",'mutationId':'unanswered'")
		viewer.gets(created, "{'error':'CLI disconnected'}")
		host.gets()
	})
}
