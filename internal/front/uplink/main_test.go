package uplink

import (
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("TROUPE_DISABLE_MODELS_FETCH", "1") // An unknown provider would be looked up.
	os.Exit(m.Run())
}
