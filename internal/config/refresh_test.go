package config

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

var (
	plainModel  = session.ModelRef{Provider: "acme", ID: "plain"}
	sonnetModel = session.ModelRef{Provider: "anthropic", ID: "claude-sonnet-4-6"}
)

func TestLoadAwaitsTheCatalogOnlyIfItMust(t *testing.T) {
	for name, want := range map[string]int32{"acme/plain": 1, "": 1, sonnetModel.String(): 0, "ollama/m": 0} {
		s, fetches := withCatalog(t, "", env{"ACME_API_KEY": "k", "ANTHROPIC_API_KEY": "k"})
		s.Model = name
		s.Await = t.Context()
		s.ReadOnly = true
		c := load(t, s)
		endpoint(t, c, c.Model().String())
		written, _ := os.ReadDir(s.CacheDir)
		equal(t, []any{fetches.Load(), len(written)}, []any{want, 0})
	}
}

func TestAnInterruptEndsLoadsWait(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	s, _ := servingCatalog(t, "", env{"ANTHROPIC_API_KEY": "k"}, func() string {
		interrupt()
		return ""
	})
	s.Await = ctx
	_, err := Load(s)
	wantError(t, err, "waiting for the model catalogue")
}

func TestThoseWhoWaitShareOneFetch(t *testing.T) {
	s, fetches := withCatalog(t, "", env{"ANTHROPIC_API_KEY": "k"})
	c := load(t, s)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	c.AwaitCatalog(gone, sonnetModel)
	equal(t, c.AwaitsCatalog(sonnetModel), true)
	var waiting sync.WaitGroup
	for range 8 {
		waiting.Go(func() { c.AwaitCatalog(t.Context(), sonnetModel) })
	}
	waiting.Wait()
	equal(t, []any{fetches.Load(), c.AwaitsCatalog(sonnetModel), endpoint(t, c, sonnetModel.String()).Priced}, []any{int32(1), false, true})
}

func TestAFailedFetchSaysWhyAndHoldsUpNobodyElse(t *testing.T) {
	var mended atomic.Bool
	s, fetches := servingCatalog(t, "", env{"ACME_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}, func() string {
		if mended.Load() {
			return publishedModels
		}
		return "<html>"
	})
	s.Await = t.Context()
	c := load(t, s)
	for _, ref := range []session.ModelRef{c.Model(), plainModel} {
		_, err := c.Endpoint(ref)
		wantError(t, err, "cannot be fetched: it is not a JSON object")
	}
	// A model that works without the catalogue waits no more, even in the next process.
	s.Model = sonnetModel.String()
	load(t, s).AwaitCatalog(t.Context(), sonnetModel)
	equal(t, fetches.Load(), int32(1))

	mended.Store(true)
	c.AwaitCatalog(t.Context(), plainModel)
	equal(t, endpoint(t, c, plainModel.String()).APIKey, "k")
}

func TestALocalServerNeedsNoKey(t *testing.T) {
	equal(t, endpoint(t, load(t, source(t, "", env{})), "lmstudio/m").BaseURL, "http://127.0.0.1:1234/v1")
	s, _ := withCatalog(t, "", env{})
	s.Model = "acme/plain"
	s.Await = t.Context()
	equal(t, endpoint(t, load(t, s), s.Model).APIKey, "")
}
