package client_test

import (
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("TROUPE_DISABLE_MODELS_FETCH", "1") // A key in the environment would start a fetch.
	os.Exit(m.Run())
}
