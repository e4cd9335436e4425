package rig

import "testing"

func TestOnlyARaceWithinNATSIsLeftOut(t *testing.T) {
	const nats, ours, created = "github.com/nats-io/nats-server/v2/server.f()\n", "example/troupe/cluster.f()\n", "\nGoroutine 7 created at:\n"
	report := func(stacks string) string { return "WARNING: DATA RACE\n" + stacks + created + ours }
	for stderr, want := range map[string]bool{
		"":                               false,
		report(nats + nats):              false,
		report(nats + ours):              true,
		report("library.f()\n"):          true,
		report(nats+nats) + report(ours): true,
	} {
		Equal(t, stderr, hasDataRace(stderr), want)
	}
}
