package main

import (
	"context"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/server"
)

func TestLoginWithNoIssuerTakesAToken(t *testing.T) {
	isolate(t)
	c, err := server.Connect(t.Context(), server.Target{Host: actors.Options{DataDir: t.TempDir()}})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close(context.Background())
	if _, err := c.AddUser(t.Context(), client.NewUser{Name: "ada"}); err != nil {
		t.Fatal(err)
	}
	made, err := c.CreateToken(t.Context(), "ada", client.NewToken{})
	if err != nil {
		t.Fatal(err)
	}
	at := " --server " + c.Own.URL
	login := func(stdin string, code int, text string) {
		t.Helper()
		s := screen{stdin: stdin}
		if got := s.run(t.Context(), "login"+at); got != code || !strings.Contains(s.String(), text) {
			t.Errorf("login: exit %d, want %d and %q in:\n%s", got, code, text, s.String())
		}
	}
	expect(t, "login", exitUsage, "--server")
	login("", exitFailure, "troupe user token create")
	login(c.Own.Password, exitFailure, "holds no token")
	login("trp_"+strings.Repeat("A", 26), exitFailure, "is wrong, or has been revoked")
	expect(t, "token"+at, exitFailure, "not signed in")

	login("\uFEFF"+made.Token+"\r\n", 0, "Signed in as ada")
	expect(t, "token"+at, 0, made.Token+"\n")
	expect(t, "user list"+at, exitFailure, "Only an admin")
	t.Setenv("TROUPE_PASSWORD", c.Own.Password)
	expect(t, "user list"+at, 0, "ada")
	t.Setenv("TROUPE_PASSWORD", "")

	if err := c.RevokeToken(t.Context(), "ada", made.ID); err != nil {
		t.Fatal(err)
	}
	expect(t, "session list"+at, exitFailure, "troupe login")
	expect(t, "logout"+at, 0, "Signed out")
	expect(t, "logout"+at, exitFailure, "not signed in")
}
