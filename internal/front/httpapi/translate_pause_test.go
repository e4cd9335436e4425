package httpapi

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

func TestAPauseReachesOpenCodesClientsAsAToast(t *testing.T) {
	paused := session.Paused{Limit: session.CostLimit, Unpriced: session.ModelRef{Provider: "p", ID: "m"}}
	notices := translate(session.Event{Session: "ses_1", Data: paused})
	if len(notices) != 1 || notices[0].kind != protocol.EventToast {
		t.Fatalf("got %+v", notices)
	}
	if text := notices[0].data.(protocol.ToastData).Message; !strings.Contains(text, "p/m has no price") {
		t.Errorf("got %q", text)
	}
}
