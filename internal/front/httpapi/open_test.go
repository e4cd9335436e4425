package httpapi_test

import (
	"context"
	"os"
	"testing"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/internal/front/httpapi"
)

// Package actors imports httpapi, so only this external test package can open a real host.
func TestMain(m *testing.M) {
	_ = os.Setenv("TROUPE_DISABLE_MODELS_FETCH", "1") // An unknown provider would be looked up.
	httpapi.OpenTestHost = openHost
	os.Exit(m.Run())
}

func openHost(o httpapi.TestHostOptions) (*httpapi.Server, func(context.Context) error, error) {
	host, err := actors.Open(actors.Options{DataDir: o.DataDir, Config: o.Config, Plugins: o.Plugins, Logger: o.Logger})
	if err != nil {
		return nil, nil, err
	}
	handler, err := host.Handler(actors.HandlerOptions{Password: o.Password, Directory: o.Directory})
	if err != nil {
		return nil, nil, err
	}
	return handler.(*httpapi.Server), host.Close, nil
}
