package model

import (
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestSuspectsMedia(t *testing.T) {
	for _, test := range []struct {
		status            int
		message           string
		suspected, blamed bool
	}{
		{400, "Could not process image", true, true},
		{400, "Invalid 'input[0].content[1].file_data'", true, true},
		{400, "See the documentation of your profile", true, false},
		{500, "image input is not supported", true, true},
		{500, "", true, false},
		{502, "Provider returned error", true, false},
		{403, "Your plan does not include image input", true, true},
		{403, "Forbidden", false, false},
		{401, "The key file has expired", false, false},
		{413, "", true, true},
		{413, "Prompt is too long", false, false},
		{400, "prompt is too long", false, false},
		{404, "no such model", false, false},
		{429, "too many images per minute", false, false},
		{503, "overloaded", false, false},
	} {
		suspected, blamed := providerError(test.status, 0, test.message).SuspectsMedia()
		if suspected != test.suspected || blamed != test.blamed {
			t.Errorf("%+v: got %v and %v", test, suspected, blamed)
		}
	}
}

func TestOnlyAnOpenStringHidesACut(t *testing.T) {
	for arguments, want := range map[string]bool{
		`{"text":"half a`:    true,
		`{"text":"a \"b\`:    true,
		`{"text":"whole"}`:   false,
		`{"text":"no brace"`: false,
		`{"text":"no quote}`: false,
		`say "hello`:         false,
		``:                   false,
	} {
		reply := Reply{Calls: []session.Call{{Arguments: arguments}}}
		if got := reply.HidesCut(&Endpoint{}); got != want {
			t.Errorf("%s: got %v", arguments, got)
		}
	}
}
