package policy

import (
	"slices"
	"testing"
)

func TestUsable(t *testing.T) {
	p := &Policy{Level: Workspace, Read: []string{"/read"}, Write: []string{"/write"}, Links: map[string]string{"/link": "/write"}}
	kept := []string{"GOCACHE=/write/a", "GOCACHE=/link/a/", "GOCACHE=off", "GOPATH=/read:/other", "OTHER=/other"}
	all := append([]string{"GOCACHE=/read", "GOMODCACHE=/other", "npm_config_cache=/write/../other"}, kept...)
	if got := p.Usable(all); !slices.Equal(got, kept) {
		t.Errorf("got %q", got)
	}
}
