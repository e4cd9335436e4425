package wire

import (
	"encoding/json"
	"strings"
	"testing"
)

func heartbeatOf(sessions int, instance string) string {
	return `{"type":"heartbeat","instance":{` + instance + `},"sessions":[` + strings.Repeat(`{"id":"s"},`, sessions-1) + `{"id":"s"}]}`
}

func text(characters int) string { return `"` + strings.Repeat("é", characters) + `"` }

var frames = map[string]bool{
	`{"type":"heartbeat","sessions":[],"later":1}`:                             true,
	`{"type":"heartbeat"}`:                                                     false,
	`{"type":"heartbeat","sessions":[{}]}`:                                     false,
	heartbeatOf(256, `"name":`+text(64)+`,"version":`+text(32)):                true,
	heartbeatOf(257, ""):                                                       false,
	heartbeatOf(1, `"name":`+text(65)):                                         false,
	heartbeatOf(1, `"projectName":`+text(65)):                                  false,
	heartbeatOf(1, `"version":`+text(33)):                                      false,
	`{"type":"command","id":"1","command":"c","mutationId":` + text(128) + `}`: true,
	`{"type":"command","id":"1","command":"c","mutationId":` + text(129) + `}`: false,
	`{"type":"command","id":1,"command":"c"}`:                                  false,
	`{"type":"event","sessionId":"s","event":"e","data":{"text":"<"}}`:         true,
	`{"type":"event","event":"e"}`:                                             false,
	`{"type":"response"}`:                                                      false,
	`{"type":"subscribe"}`:                                                     false,
	`{"type":"system"}`:                                                        false,
	`{"type":"other"}`:                                                         false,
	"{\"type\":\"ping\",\"nonce\":\"\xff\"}":                                   false,
}

func TestDecodeChecksFrames(t *testing.T) {
	for frame, valid := range frames {
		if _, err := Decode([]byte(frame)); (err == nil) != valid {
			t.Errorf("%.100s: got %v", frame, err)
		}
	}
}

// A frame that is accepted can be passed on, and is accepted again.
func FuzzDecode(f *testing.F) {
	for frame := range frames {
		f.Add([]byte(frame))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if frame, err := Decode(text); err == nil {
			if _, err := Decode(JSON(frame)); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestAModelHasTwoForms(t *testing.T) {
	for text, want := range map[string]Model{
		`{"providerID":"p","modelID":"m"}`: {"p", "m"},
		`"kilocode/a/b"`:                   {"kilo", "a/b"},
	} {
		var got Model
		if err := json.Unmarshal([]byte(text), &got); err != nil || got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}
