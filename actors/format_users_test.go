package actors

import (
	"os"
	"path/filepath"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/secret/vault"
)

const fixtureKey = "a key for the fixture"

// fillFixtureWithUsers adds a removed user, the next holder of that name with a token and a secret,
// and a user whose session has waited for a seat. It returns the token and the key, which no journal has.
func (w *world) fillFixtureWithUsers() (files map[string][]byte) {
	t, registry := w.t, w.parts.Users
	must(t, errOf(registry.Add(w.ctx, users.User{Name: "ada"})))
	must(t, errOf(registry.Remove(w.ctx, "ada", false)))
	must(t, errOf(w.parts.Removals.Await(w.ctx, "ada")))
	next, err := registry.Add(w.ctx, users.User{Name: "ada", Limits: users.OwnLimits{Running: new(3)}})
	must(t, err)
	_, token, err := registry.Issue(w.ctx, next.ID, users.NewToken{Label: "laptop"})
	must(t, err)
	must(t, errOf(w.parts.Vault.Put(w.ctx, next.ID, vault.Draft{Kind: vault.Key, Name: "mock", Value: fixtureKey})))
	w.parts.Audit.Record(w.ctx, session.AuditEntry{Action: "user.add", Subject: next.ID})

	host := w.ctx
	seated := w.as("grace", 1).chat().prompt("stream")
	seated.untilSaid("assistant: so far")
	queued := w.queue("wait for a seat")[0]
	seated.interrupt(Interrupt{})
	queued.wait()
	w.ctx = host

	key, err := os.ReadFile(filepath.Join(w.options.DataDir, secret.KeyFile))
	must(t, err)
	return map[string][]byte{"token": []byte(token), "data/" + secret.KeyFile: key}
}

func (w *world) checkFixtureUsers(fixture string) {
	t := w.t
	wantErr(t, errOf(w.parts.Users.Rights("ada")), session.ErrForbidden)
	token, err := os.ReadFile(fixture + "/token")
	must(t, err)
	access, err := w.parts.Users.Authenticate(w.ctx, string(token))
	must(t, err)
	equal(t, access.User, "ada~2")
	rights, err := w.parts.Users.Rights(access.User)
	must(t, err)
	equal(t, rights.Running, 3)

	secrets, err := w.parts.Vault.Of(access.User)
	must(t, err)
	key, err := secrets.Key("mock")
	must(t, err)
	equal(t, key, fixtureKey)
	entries, err := w.parts.Audit.List(w.ctx, session.AuditQuery{User: access.User})
	must(t, err)
	equal(t, entries[0].Action, "user.add")
}
