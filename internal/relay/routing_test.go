package relay

import (
	"testing"
	"time"

	"github.com/coder/websocket"
)

func TestViewersSeeHostsComeAndGo(t *testing.T) {
	inWorld(t, func(w *world) {
		viewer := w.viewer(w.ada, "v")
		host := w.connect(hostPath(w.ada, "h"))
		host.send(`{'type':'heartbeat','instance':{'name':'laptop','projectName':'app','version':'1'},'sessions':[
			{'id':'root','status':'busy','title':'T','gitUrl':'https://me:secret@example.com/a.git','connectionId':'forged'},
			{'id':'child','status':'idle','title':'C','parentSessionId':'root'},{'id':'root'}]}`)
		const root = "{'id':'root','status':'busy','title':'T','gitUrl':'https://example.com/a.git','connectionId':'h'}"
		viewer.gets("{'type':'system','event':'cli.connected','data':{'connectionId':'h'}}",
			"{'event':'sessions.heartbeat','data':{'connectionId':'h','sessions':["+root+",{'id':'child'}]}}")
		w.connect(w.viewerPath(w.ada, "late")).gets("{'event':'sessions.list','data':{'sessions':[" + root + "]}}")
		w.call(w.ada, "GET /api/sessions/active", "", 200, "{'sessions':["+root+"]}")
		w.call(w.ada, "GET /api/instances/active", "", 200,
			"{'instances':[{'connectionId':'h','name':'laptop','projectName':'app','version':'1'}]}")

		host.drop()
		viewer.gets("{'event':'cli.disconnected','data':{'connectionId':'h'}}")
		w.call(w.ada, "GET /api/sessions/active", "", 200, "{'sessions':[]}")
		w.call(w.ada, "GET /api/instances/active", "", 200, "{'instances':[]}")
	})
}

func TestTheLatestClaimantOwnsASession(t *testing.T) {
	inWorld(t, func(w *world) {
		owners := func(want string) { w.call(w.ada, "GET /api/sessions/active", "", 200, "{'sessions':["+want+"]}") }
		first, second := w.host(w.ada, "1", "s"), w.host(w.ada, "2", "s")
		owners("{'id':'s','connectionId':'2'}")
		first.beat()
		owners("{'id':'s','connectionId':'2'}")
		second.beat()
		owners("")
	})
}

func TestSilenceEndsAConnection(t *testing.T) {
	inWorld(t, func(w *world) {
		host, listening := w.host(w.ada, "h", "s"), w.viewer(w.ada, "listening")
		deaf, _ := w.dial(w.viewerPath(w.ada, "deaf"))
		deaf.send("{'type':'subscribe','sessionId':'s'}")
		w.pass(29 * time.Second)
		host.beat("s")
		host.gets("{'type':'subscribe'}")
		w.pass(29 * time.Second)
		host.beat("s")
		w.pass(29 * time.Second)
		host.gets("{'type':'unsubscribe'}")
		host.send("not a frame")
		w.pass(time.Second)
		host.closedWith(4408, "heartbeat timeout")
		listening.take()
		listening.alive()
	})
}

func TestAReconnectReplacesItsPredecessor(t *testing.T) {
	inWorld(t, func(w *world) {
		old, viewer := w.host(w.ada, "h", "s"), w.viewer(w.ada, "v")
		viewer.send("{'type':'subscribe','sessionId':'s'}")
		viewer.send("{'type':'command','id':'1','command':'interrupt','sessionId':'s'}")
		id := old.gets("{'type':'subscribe'}", "{'type':'command'}")
		viewer.take()

		host := w.host(w.ada, "h", "s")
		old.closedWith(1000, "replaced by reconnect")
		host.gets("{'type':'subscribe','sessionId':'s'}")
		host.send("{'type':'response','id':'%s','result':{}}", id)
		viewer.gets("{'event':'cli.connected'}", "{'event':'sessions.heartbeat'}", "{'id':'1','result':{}}")

		again := w.viewer(w.ada, "v")
		viewer.closedWith(1000, "replaced by reconnect")
		host.gets("{'type':'unsubscribe'}")
		w.restart()
		again.closedWith(websocket.StatusGoingAway, "stopping")
	})
}

func TestSubscriptionsFollowTheOwner(t *testing.T) {
	inWorld(t, func(w *world) {
		const subscribe, unsubscribe = "{'type':'subscribe','sessionId':'s'}", "{'type':'unsubscribe','sessionId':'s'}"
		one, two := w.host(w.ada, "1"), w.host(w.ada, "2")
		a, b := w.viewer(w.ada, "a"), w.viewer(w.ada, "b")
		a.send(subscribe)
		one.gets(subscribe)
		two.gets(subscribe)

		two.beat("s")
		two.beat("s")
		two.gets(subscribe)
		b.send(subscribe) // Each viewer needs its own replay.
		two.gets(subscribe)
		bystander := w.host(w.ada, "3")

		a.send(unsubscribe)
		one.gets()
		two.gets()
		b.drop()
		one.gets(unsubscribe)
		two.gets(unsubscribe)
		bystander.gets()
	})
}

func TestEventsReachSubscribersOfEitherID(t *testing.T) {
	inWorld(t, func(w *world) {
		host := w.host(w.ada, "h", "root")
		viewers := map[string]*socket{}
		for _, id := range []string{"root", "child", "other"} {
			viewers[id] = w.viewer(w.ada, id)
			viewers[id].send("{'type':'subscribe','sessionId':'%s'}", id)
			viewers[id].gets("{'event':'sessions.list'}")
		}
		const (
			ofRoot  = "{'type':'event','sessionId':'root','event':'a','data':{'text':'<b>'}}"
			ofChild = "{'type':'event','sessionId':'child','parentSessionId':'root','event':'b','data':[1]}"
		)
		host.send(ofRoot)
		host.send(ofChild)
		// Neither end can speak for the other, or for the relay.
		viewers["other"].send(ofRoot)
		viewers["other"].send("{'type':'heartbeat','sessions':[{'id':'root'}]}")
		host.send("{'type':'system','event':'cli.disconnected','data':{}}")
		viewers["root"].gets(ofRoot, ofChild)
		viewers["child"].gets(ofChild)
		viewers["other"].gets()
	})
}

func TestAHostLearnsOfASubscriptionThatEndedInAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		host, viewer := w.host(w.ada, "h", "left", "kept"), w.viewer(w.ada, "v")
		viewer.send("{'type':'subscribe','sessionId':'left'}")
		viewer.send("{'type':'subscribe','sessionId':'kept'}")
		host.drop()
		viewer.send("{'type':'unsubscribe','sessionId':'left'}")

		host = w.host(w.ada, "h", "left", "kept")
		host.take()
		for _, id := range []string{"left", "kept"} {
			host.send("{'type':'event','sessionId':'%s','event':'troupe.snapshot','data':{}}", id)
		}
		host.gets("{'type':'unsubscribe','sessionId':'left'}")
	})
}

func TestAChildsEventsEndWithItsRootsOrganization(t *testing.T) {
	inWorld(t, func(w *world) {
		const event = "{'type':'event','sessionId':'child','parentSessionId':'root','event':'a'}"
		w.setOrgs(orgA)
		w.register("root")
		w.call(w.ada, "POST /api/session/root/ingest", "{'data':[{'type':'kilo_meta','data':{'orgId':'"+orgA+"'}}]}", 200, "{}")
		host, viewer := w.host(w.ada, "h", "root"), w.viewer(w.ada, "v")
		viewer.send("{'type':'subscribe','sessionId':'child'}")
		host.send(event)
		viewer.gets("{'event':'sessions.list'}", event)

		w.setOrgs()
		host.send(event)
		viewer.gets("{'event':'sessions.list'}")
	})
}
