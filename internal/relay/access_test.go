package relay

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/relay/wire"
)

func TestEveryRouteNeedsAToken(t *testing.T) {
	inWorld(t, func(w *world) {
		w.register("s")
		for _, route := range []string{
			"GET /api/user", "GET /api/sessions/active", "GET /api/instances/active", "POST /api/user/web-ticket",
			"POST /api/session", "GET /api/session/s", "DELETE /api/session/s", "POST /api/session/s/ingest",
			"POST /api/session/s/title", "POST /api/session/s/rename-notify", "GET /api/user/cli",
		} {
			for _, token := range []string{"", "trp_WRONG", w.ada + "x"} {
				w.call(token, route, "", 401, "{'success':false,'error':'Invalid or missing token'}")
			}
		}
		w.call("", "GET "+hostPath(w.ada, "h"), "", 426, "{'success':false}")
		w.call("", "GET "+w.viewerPath(w.ada, "v"), "", 426, "{'success':false}")
		w.call(w.ada, "POST /api/session/s/share", "", 404, "{'success':false}")
		for path, want := range map[string]int{
			hostPath("trp_WRONG", "h"):                          401,
			hostPath(w.ada, ""):                                 400,
			hostPath(w.ada, "a%0Ab"):                            400,
			hostPath(w.ada, strings.Repeat("h", 129)):           400,
			wire.PathViewer + "?connectionId=v&ticket=" + w.ada: 401,
		} {
			if _, status := w.dial(path); status != want {
				t.Errorf("%s got %d, want %d", path, status, want)
			}
		}
	})
}

func TestATicketWorksOnceAndForAMinute(t *testing.T) {
	inWorld(t, func(w *world) {
		refused := func(why, path string) {
			if _, status := w.dial(path); status != 401 {
				t.Errorf("a ticket that %s got %d", why, status)
			}
		}
		w.call(w.ada, "POST "+wire.PathTicket, "", 200, fmt.Sprintf("{'expiresAt':%d}", time.Now().Unix()+60))
		used, late := w.viewerPath(w.ada, "v"), w.viewerPath(w.ada, "v")
		w.pass(59 * time.Second)
		w.connect(used)
		refused("was used", used)
		w.pass(time.Second)
		refused("has expired", late)

		bobs, oldest, next := w.viewerPath(w.bob, "v"), w.viewerPath(w.ada, "v"), w.viewerPath(w.ada, "v")
		for range maxTickets - 1 {
			w.viewerPath(w.ada, "v")
		}
		refused("too many followed", oldest)
		w.connect(next)
		w.connect(bobs)
	})
}

func TestRevocationEndsThatTokensConnections(t *testing.T) {
	inWorld(t, func(w *world) {
		lost := w.issue("ada")
		kept := w.viewer(w.ada, "kept")
		host, viewer, ticket := w.host(lost, "h", "s"), w.viewer(lost, "v"), w.viewerPath(lost, "late")
		kept.take()

		w.admin(adminRequest{Verb: "revoke", TokenID: lost})
		host.closedWith(4401, "revoked")
		viewer.closedWith(4401, "revoked")
		w.connect(ticket).closedWith(4401, "revoked")
		w.call(lost, "GET /api/user", "", 401, "{}")
		kept.gets("{'event':'cli.disconnected','data':{'connectionId':'h'}}")
		kept.alive()
	})
}

func TestExpiryEndsThatTokensConnections(t *testing.T) {
	inWorld(t, func(w *world) {
		brief := w.admin(adminRequest{Verb: "issue", User: "ada", Expires: time.Now().Add(5 * time.Second)}).Secret
		viewer, ticket := w.viewer(brief, "v"), w.viewerPath(brief, "late")
		w.pass(4 * time.Second)
		viewer.alive()

		w.pass(time.Second)
		viewer.closedWith(4401, "revoked")
		w.connect(ticket).closedWith(4401, "revoked")
		w.call(brief, "GET /api/user", "", 401, "{'error':'The token has expired'}")
	})
}

func TestOnlyWrongGuessesAreSlowed(t *testing.T) {
	inWorld(t, func(w *world) {
		timed := func(token string, status int) time.Duration {
			start := time.Now()
			for range 20 {
				w.call(token, "GET /api/user", "", status, "{}")
			}
			return time.Since(start)
		}
		if wrong, none, right := timed("trp_WRONG", 401), timed("", 401), timed(w.ada, 200); wrong < time.Second || none+right > 0 {
			t.Errorf("20 requests took %v with a wrong token, %v with none and %v with a right one", wrong, none, right)
		}
	})
}

func TestUsersNeverMeet(t *testing.T) {
	inWorld(t, func(w *world) {
		bob := w.viewer(w.bob, "v")
		host, ada := w.host(w.ada, "h", "s=Secret"), w.viewer(w.ada, "v")
		host.send("{'type':'heartbeat','sessions':[{'id':'s'}],'instance':{'name':'n','projectName':'p'}}")
		w.register("s")
		w.call(w.ada, "POST /api/session/s/title", "{'title':'Secret'}", 200, "{}")
		ada.send("{'type':'command','id':'1','command':'interrupt','sessionId':'s','mutationId':'m'}")
		pending := host.gets("{'type':'heartbeat_ack'}", "{'type':'command'}")
		ada.take()

		w.call(w.bob, "GET /api/sessions/active", "", 200, "{'sessions':[]}")
		w.call(w.bob, "GET /api/instances/active", "", 200, "{'instances':[]}")
		for _, route := range []string{"GET ", "DELETE ", "POST /title", "POST /rename-notify", "POST /ingest"} {
			w.call(w.bob, strings.Replace(route, " ", " /api/session/s", 1), "{'title':'Mine'}", 404, "{'error':'session_not_found'}")
		}
		bob.send("{'type':'subscribe','sessionId':'s'}")
		host.send("{'type':'event','sessionId':'s','event':'e','data':{}}")
		for _, target := range []string{"'sessionId':'s'", "'connectionId':'h'", "'mutationId':'m'"} {
			bob.send("{'type':'command','id':'1','command':'interrupt',%s}", target)
		}
		notFound := "{'error':'Session owner not found'}"
		bob.gets("{'event':'sessions.list','data':{'sessions':[]}}", notFound, notFound, notFound)

		// The same ids, at another user, replace and answer nothing.
		twin := w.host(w.bob, "h", "s")
		twin.send("{'type':'response','id':'%s','error':'forged'}", pending)
		w.call(w.bob, "POST /api/session", "{'sessionId':'s'}", 200, "{}")
		w.call(w.bob, "POST /api/session/s/rename-notify", "{'title':'Mine'}", 200, "{}")
		w.call(w.ada, "GET /api/session/s", "", 200, "{'title':'Secret'}")
		host.gets()
		host.send("{'type':'response','id':'%s','result':{}}", pending)
		ada.gets("{'id':'1','result':{},'error':null}")
	})
}

func TestOrganizationsAreChecked(t *testing.T) {
	inWorld(t, func(w *world) {
		meta := func(org string) string {
			return "{'data':[{'type':'message','data':1},{'type':'kilo_meta','data':{'orgId':'" + org + "'}}]}"
		}
		const ingest = "POST /api/session/s/ingest?v=2"
		w.call(w.ada, "POST /api/session", "{'sessionId':'s'}", 200, "{'id':'s','ingestPath':'/api/session/s/ingest','accountId':null}")
		w.setOrgs(strings.ToUpper(orgA))
		w.call(w.ada, "POST /api/session", "{'sessionId':'s'}", 200, "{'accountId':'"+orgA+"'}")
		w.call(w.ada, ingest, meta(orgB), 403, "{'success':false,'error':'organization_not_a_member'}")
		w.call(w.ada, "GET /api/session/s", "", 200, "{'orgId':null}")
		w.call(w.ada, ingest, "{'data':[{'type':'kilo_meta','data':{'orgId':7}}]}", 400, "{}")
		w.call(w.ada, ingest, meta(strings.ToUpper(orgA)), 200, "{}")
		w.call(w.ada, ingest, meta(""), 200, "{}")
		w.call(w.ada, "GET /api/session/s", "", 200, "{'orgId':'"+orgA+"'}")

		host, viewer := w.host(w.ada, "h", "s", "own"), w.viewer(w.ada, "v")
		const denied = "{'error':{'source':'relay','code':'SESSION_ACCESS_DENIED'}}"
		viewer.send("{'type':'command','id':'1','command':'create_session','data':{'protocolVersion':1,'orgId':'%s'}}", orgB)
		viewer.send("{'type':'subscribe','sessionId':'s'}")
		viewer.gets(denied, "{'data':{'sessions':[{'id':'s'},{'id':'own'}]}}")

		w.setOrgs(orgB)
		viewer.send("{'type':'subscribe','sessionId':'s'}")
		host.send("{'type':'event','sessionId':'s','event':'e','data':{}}")
		viewer.send("{'type':'command','id':'2','command':'interrupt','sessionId':'s'}")
		viewer.send("{'type':'command','id':'3','command':'send_message','data':{'sessionID':'s'}}")
		const rest = "{'event':'sessions.list','data':{'sessions':[{'id':'own'}]}}"
		viewer.gets(rest, rest, denied, denied)
		host.gets("{'type':'subscribe'}", "{'type':'unsubscribe'}")
		w.call(w.ada, ingest, meta(orgB), 404, "{}")
	})
}

func TestSecretsReachNeitherLogNorDisk(t *testing.T) {
	inWorld(t, func(w *world) {
		path := w.viewerPath(w.ada, "v")
		_, ticket, _ := strings.Cut(path, "ticket=")
		w.connect(path)
		w.dial(path)
		w.host(w.ada, "h").send("%s", w.ada)
		w.dial(hostPath(w.bob, ""))
		w.call("", "GET "+hostPath(w.ada, "h"), "", 426, "{}")
		w.call(w.ada, "GET /api/"+w.ada, "", 404, "{}")
		w.admin(adminRequest{Verb: "revoke", TokenID: w.ada})
		w.dial(hostPath(w.ada, "h"))
		w.restart()

		kept := w.log.String()
		if !strings.Contains(kept, "revoked a token") || !strings.Contains(kept, "refused a request") {
			t.Fatalf("the log lacks lines:\n%s", kept)
		}
		w.must(filepath.WalkDir(w.dir, func(path string, _ fs.DirEntry, err error) error {
			text, _ := os.ReadFile(path)
			kept += string(text)
			return err
		}))
		for _, secret := range []string{w.ada, w.bob, ticket} {
			if strings.Contains(kept, secret[4:]) {
				t.Errorf("%s was kept", secret)
			}
		}
	})
}
