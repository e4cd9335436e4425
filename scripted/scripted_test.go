package scripted_test

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/scripted"
)

const hello = `{"model":"m","stream":true,"messages":[{"role":"user","content":"hi"}]}`

func serve(t *testing.T, reply scripted.Reply) string {
	return scripted.Start(t, scripted.InOrder(reply)).URL
}

func TestStartClosesTheModelWhenTheTestEnds(t *testing.T) {
	var url string
	t.Run("a test", func(t *testing.T) { url = serve(t, scripted.Say("ok")) })
	resp, err := http.Post(url+"/chat/completions", "", strings.NewReader(hello))
	if err == nil {
		resp.Body.Close()
		t.Errorf("the model still answers, with %s", resp.Status)
	}
}

func TestInOrderRefusesACallAfterItsLastReply(t *testing.T) {
	script := scripted.InOrder(scripted.Say("first"), scripted.Say("second"))
	for _, want := range []string{"first", "second", "no reply for model call 3"} {
		if body := post(script, hello).Body.String(); !strings.Contains(body, want) {
			t.Errorf("got %s, want %q", body, want)
		}
	}
	if code := post(script, hello).Code; code != http.StatusBadRequest {
		t.Errorf("got the status %d, want one that is not retried", code)
	}
}

func post(script scripted.Script, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	scripted.Handler(script).ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(body)))
	return w
}

func TestRequest(t *testing.T) {
	const call = `{"role":"assistant","content":null,"reasoning":"hm","tool_calls":[{"id":"a","function":{"name":"read","arguments":"{}"}}]},`
	var got *scripted.Request
	w := post(func(r *scripted.Request) scripted.Reply { got = r; return scripted.Say("ok") },
		`{"model":"m","tools":[{"function":{"name":"read"}}],"messages":[
		{"role":"user","content":"old"},{"role":"assistant","content":"done","tool_calls":null},
		{"role":"user","content":[{"type":"text","text":"one"},{"type":"image_url"},{"type":"text","text":"two"}]},`+
			call+`{"role":"tool","tool_call_id":"a","content":"first"},`+call+`{"role":"tool","tool_call_id":"a","content":"second"}]}`)
	if got == nil {
		t.Fatal(w.Body)
	}
	if got.Prompt() != "one\ntwo" || got.Step() != 2 || !slices.Equal(got.Results(), []string{"second"}) ||
		!slices.Equal(got.Tools, []string{"read"}) || got.Messages[3].Reasoning != "hm" {
		t.Errorf("got %+v with the tools %q", got.Messages, got.Tools)
	}
}

func TestMalformedHistoryIsRefused(t *testing.T) {
	const (
		user   = `{"role":"user","content":"hi"}`
		call   = `{"id":"a","function":{"name":"read","arguments":"{}"}}`
		asks   = `{"role":"assistant","tool_calls":[` + call + `]}`
		result = `{"role":"tool","tool_call_id":"a","content":"x"}`
	)
	for messages, want := range map[string]string{
		``:                                  "required",
		`{`:                                 "not JSON",
		`{"role":"idle","content":"x"}`:     "unknown role",
		`{"role":"user","content":" "}`:     "user message is empty",
		`{"role":"assistant","content":""}`: "assistant message is empty",
		asks:                                "no result",
		asks + "," + user + "," + result:    "no result",
		asks + "," + result + "," + result:  "no open call",
		strings.Replace(asks, call, call+","+call, 1): "two calls",
		strings.Replace(asks, `"{}"`, `"{"`, 1):       "not a JSON object",
		strings.Replace(asks, `"a"`, `""`, 1):         "needs an id",
	} {
		w := post(func(*scripted.Request) scripted.Reply { return scripted.Say("ok") }, `{"model":"m","messages":[`+messages+`]}`)
		if w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s: got %d %s, want %q", messages, w.Code, w.Body, want)
		}
	}
}

func TestPaceHoldAndCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, hold := time.Now(), make(chan struct{})
		script := func(*scripted.Request) scripted.Reply {
			return scripted.Reply{Text: []string{"a", "b", "c"}, Pace: time.Second, Hold: hold, Cut: true}
		}
		answered := make(chan string)
		go func() { answered <- post(script, hello).Body.String() }()
		hold <- struct{}{}
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("three deltas took %v", took)
		}
		if body := <-answered; !strings.HasSuffix(body, `{"content":"c"},"finish_reason":null}]}`+"\n\n") {
			t.Errorf("got %s", body)
		}
	})
}

func TestHeldDeltasArriveBeforeTheFinish(t *testing.T) {
	hold := make(chan struct{})
	resp, err := http.Post(serve(t, scripted.Reply{Text: []string{"early"}, Hold: hold})+"/chat/completions", "", strings.NewReader(hello))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body := bufio.NewReader(resp.Body)
	for line := ""; !strings.Contains(line, "early"); {
		if line, err = body.ReadString('\n'); err != nil {
			t.Fatal(err)
		}
	}
	hold <- struct{}{}
	if rest, _ := io.ReadAll(body); !strings.Contains(string(rest), `"finish_reason":"stop"`) {
		t.Errorf("got %s", rest)
	}
}
