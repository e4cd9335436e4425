package tests

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestWebhooksOutlastAnOutageAndAKill(t *testing.T) {
	site := newSite(t)
	receiver := site.NewReceiver()
	receiver.Down.Store(true)
	site.AskFor("shell")
	site.Config["lifecycle"] = rig.Object{"reattach": 0} // So the kill leaves the session unknown.
	site.Model.Expect(scripted.Say("Hello."), rig.Shell(gated), scripted.Say("Again."))
	host := site.Serve("--webhook", receiver.URL)
	s := site.NewSession()
	s.Prompt("Greet.")
	s.Await("idle")
	s.Prompt("Run.")
	request := s.Await("waiting").Get("requests.0.id").Str
	s.Call(http.StatusNoContent, "POST", "/permission/"+request+"/reply", rig.Object{"decision": "once"})
	site.AwaitFile("effects")
	rig.Until(t, "an attempt fails", func() bool { return len(receiver.Posts()) > 0 })
	host.Kill()

	receiver.Down.Store(false)
	site.Serve("--webhook", receiver.URL)
	rig.Until(t, "four are delivered", func() bool { return len(receiver.Webhooks()) >= 4 })
	s.Prompt("Go on.")
	rig.Until(t, "five are delivered", func() bool { return len(receiver.Webhooks()) >= 5 })

	var history []string
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(rig.WebhookSecret, "whsec_"))
	rig.Must(t, err)
	for _, post := range receiver.Webhooks() {
		history = append(history, post.Get("type")+" "+post.Get("data.outcome")+post.Get("data.reason")+post.Get("data.requestID"))
		rig.Equal(t, "the session", post.Get("data.sessionID"), s.ID)
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(post.Header.Get("Webhook-Id") + "." + post.Header.Get("Webhook-Timestamp") + "." + string(post.Body)))
		rig.Equal(t, "the signature", post.Header.Get("Webhook-Signature"), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	slices.Sort(history[2:4]) // They share an append.
	rig.Equal(t, "the webhooks", strings.Join(history, " | "), "session.finished succeeded | session.needs_person permission"+request+
		" | session.finished failed | session.needs_person unknown | session.finished succeeded")
	refused, taken := receiver.Posts()[0], receiver.Webhooks()[0]
	rig.Equal(t, "the repeated one", taken.Header.Get("Webhook-Id")+string(taken.Body), refused.Header.Get("Webhook-Id")+string(refused.Body))
}

func TestATurnThatEndsOnAHostWithoutTheFlagIsToldLater(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("run has a host of its own")
	receiver := site.NewReceiver()
	site.Model.Expect(scripted.Say("Hello."), scripted.Say("Again."))
	host := site.Serve("--webhook", receiver.URL)
	s := site.NewSession()
	s.Prompt("Greet.")
	rig.Until(t, "the first turn is told", func() bool { return len(receiver.Webhooks()) > 0 })
	host.Stop()

	site.Troupe("run", "--session", s.ID, "Once more.").Exits(0)
	site.Serve("--webhook", receiver.URL)
	first := receiver.Webhooks()[0].Get("data.executionID")
	rig.Until(t, "the second turn is told", func() bool {
		told := receiver.Webhooks()
		return told[len(told)-1].Get("data.executionID") != first
	})
}
