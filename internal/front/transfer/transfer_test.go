package transfer

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestTheLimitIsOnEachMessage(t *testing.T) {
	const limit = 100
	small := strings.Repeat(`"`+strings.Repeat("x", limit/2)+`",`, 9)
	count := 0
	_, err := Scan(strings.NewReader(`{"messages": [`+small+`"`+strings.Repeat("x", limit)+`"]}`), limit, func(json.RawMessage) error {
		count++
		return nil
	})
	if count != 9 || err == nil || !strings.HasPrefix(err.Error(), "message 10: it is too large") {
		t.Errorf("%d messages, and then %v", count, err)
	}
}
