package main

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/identity/token"
)

func TestUserCommandsWithNoHost(t *testing.T) {
	isolate(t)
	t.Setenv("OPENCODE_CONFIG_CONTENT", `{"users":{"budget":{"day":{"cost":5,"steps":7}},"disk":"1GiB","host_keys":false}}`)
	dir := t.TempDir()
	expect(t, "user add ada --day-cost 2 --running 3", 0, "no (default)\nDay         $2.0000, 7 steps\n")
	expect(t, "user set ada --host-keys --disk 2GiB --reset day,running --day-steps 1", 0, "yes\nDay         $5.0000, 1 step\n")
	expect(t, "user grant ada "+dir, 0, dir)
	expect(t, "user list", 0, dir)
	expect(t, "user set ada --disk lots", exitUsage, "like 20GiB")
	expect(t, "user token create ada --expires 30", exitUsage, "like 90m")

	var out screen
	out.run(t.Context(), "user token create ada --label laptop --expires 30d")
	secret := strings.TrimSpace(out.String())
	t.Setenv("TROUPE_PASSWORD", secret)
	expect(t, "user show", 0, "ada\nRole        member")
	expect(t, "user token list", 0, token.ID(secret))
	expect(t, "user list", exitFailure, "Only an admin")
	expect(t, "serve --port 0", exitFailure, "the password is a user's token")
	expect(t, "user token revoke "+secret, 0, "Revoked.")
	expect(t, "user show", exitFailure, "revoked")
}
