package tests

// allowed lists which of the module's packages each may import. Tests may import any.
//
// An entry holds for a package and for those below it, unless they have one of their own.
// "x/..." stands for x and all below it, and "common" for the packages in [common].
// "~" before a name stands for actors/internal.
var allowed = map[string]string{
	// The core is pure, so that a scenario or a seed replays it exactly. See also [pure].
	"actors/session":           "",
	"~lifecycle":               "actors/session internal/base/ids",
	"~lifecycle/lifecycletest": "actors/session ~lifecycle",
	"~driver":                  "actors/session ~lifecycle",
	"~explain":                 "actors/session ~lifecycle internal/base/size",

	// Only supervise runs the driver, and nothing below actors knows OpenCode's shapes.
	"~op":       "common ~lifecycle internal/model internal/tool/permission persistence",
	"~seats":    "common ~lifecycle ~op internal/model/slots",
	"~dispatch": "common ~op internal/port",
	"~supervise": `common ~lifecycle ~driver ~op ~seats ~store ~feed ~agent ~family ~undo internal/config
		internal/exec internal/port internal/workspace persistence internal/secret`,
	"~agent": `common ~lifecycle ~op ~store ~undo ~agent/... internal/config internal/directory/...
		internal/exec/... internal/model/... internal/plugins internal/port internal/secret
		internal/tool/... internal/workspace/... plugin internal/config/accounts`,
	"~family": "common ~usage ~lifecycle ~op ~store ~feed ~read ~explain ~agent/history internal/directory internal/tool/outputs internal/workspace persistence",
	"~task": `common ~lifecycle ~op ~seats ~store ~feed ~family ~explain ~agent/history internal/config internal/directory
		internal/port internal/record internal/workspace/... persistence internal/config/accounts internal/secret`,
	"~undo":     "common ~lifecycle ~op ~store ~read internal/directory internal/tool internal/workspace/... persistence internal/secret",
	"~schedule": "common ~lifecycle ~op ~schedule/slots internal/port internal/record",
	"~seed":     "common ~lifecycle ~op ~store ~read internal/record",
	"~reclaim":  "common ~store internal/port internal/workspace/...",
	"~read":     "common ~lifecycle ~op ~store ~explain internal/port internal/workspace persistence",
	"~turn":     "common ~lifecycle ~op ~store ~feed ~read",
	"~feed":     "common ~lifecycle ~op ~store internal/model internal/port internal/secret",
	"~upkeep": `common ~lifecycle ~op ~store ~read internal/ops/backup internal/plugins internal/port
		internal/record internal/workspace/... persistence`,
	"~store":      "common ~lifecycle ~overlap internal/port persistence plugin",
	"~usage":      "common ~lifecycle ~store internal/port persistence",
	"~usage/disk": "common ~explain internal/exec internal/record",
	"~overlap":    "common",
	"~pluginhost": "common ~agent/hooks ~feed ~store plugin",
	"~relayed":    "common ~lifecycle ~read ~store",
	"~node":       "common ~feed ~reclaim ~store ~usage ~supervise ~upkeep internal/exec/keeper internal/port internal/record internal/workspace/...",

	// The host is built from these, and cannot tell one node from a cluster.
	"actors": `common actors/internal/... internal/config internal/front/httpapi internal/ops/backup
		internal/port/... internal/tool/... internal/workspace/managed plugin
		internal/secret/vault`,
	"~wiring": `common actors/internal/... internal/config internal/directory/... internal/exec/...
		internal/identity/... internal/model/... internal/plugins internal/port/... internal/record
		internal/secret/... internal/tool/... internal/workspace/... persistence plugin
		internal/config/accounts internal/model`,

	// The journal knows nothing of agents, and a cluster nothing of the host.
	"persistence":     "internal/base/fdlimit internal/base/pebbledb",
	"internal/port":   "common persistence",
	"internal/record": "common internal/port persistence",
	"cluster":         "common cluster/internal/... internal/port persistence",

	// What a session works with. None of it knows of the host.
	"internal/base":            "common",
	"internal/identity":        "",
	"internal/identity/audit":  "common internal/record persistence",
	"internal/identity/users":  "common internal/record",
	"internal/identity/token":  "internal/base/await",
	"internal/secret":          "common",
	"internal/secret/vault":    "common internal/exec internal/record internal/secret internal/port persistence",
	"internal/config/accounts": "common internal/config internal/secret/vault",
	"internal/model":           "common internal/model/schema internal/secret",
	"internal/workspace":       "common internal/workspace/... internal/exec/sandbox/policy",
	"internal/exec":            "common internal/exec/... internal/secret internal/workspace",
	"internal/tool": `common internal/tool/... internal/exec/... internal/secret internal/workspace/...
		plugin`,
	"internal/config": `common internal/config/... internal/model/... internal/secret internal/tool/...
		internal/exec/limits internal/exec/sandbox/policy internal/exec/sandbox/proxy internal/workspace/mirror internal/workspace`,
	"internal/directory": `common internal/directory/... internal/config internal/plugins internal/tool/...
		internal/exec internal/exec/sandbox/policy internal/port internal/workspace/... plugin`,
	"internal/plugins": `common internal/plugins/... internal/config internal/directory/profile
		internal/exec internal/tool/... internal/workspace plugin`,
	// The host's own git runs in the sandbox.
	"internal/workspace/vcs": "common internal/workspace/... internal/exec internal/exec/sandbox/policy",
	// What a checkpoint holds is opaque to the package that keeps it.
	"internal/workspace/checkpoint": "common internal/workspace/checkpoint/... internal/port internal/record persistence",
	"internal/workspace/managed": `common internal/workspace/... internal/config internal/exec internal/exec/sandbox/policy
		internal/port internal/record internal/secret internal/tool persistence`,
	"internal/workspace/worktree": "common internal/workspace internal/workspace/vcs",
	// Only the mirrors reach an origin, and hold its credentials.
	"internal/workspace/mirror": "common internal/workspace internal/workspace/vcs internal/exec internal/exec/sandbox/policy internal/secret",
	"internal/model/slots":      "common internal/port",
	// The client of models cannot ask who a provider is. It sees only quirks.
	"internal/model/providers": "internal/model internal/model/schema",
	// Lore shows that the public interface is enough for a real plugin.
	"internal/plugins/lore": "plugin",
	"plugin":                "actors/session",

	// An issuer says who a person is, and knows nothing of users.
	"internal/identity/oidc":   "internal/config",
	"internal/identity/signin": "common internal/config internal/identity/oidc",

	// The front reaches sessions through the interfaces that it declares.
	"internal/front": "common internal/front/protocol internal/front/webui",
	"internal/front/httpapi": `common internal/front/... internal/config internal/directory/... internal/model
		internal/identity/... internal/ops/backup internal/plugins internal/port internal/tool/...
		internal/workspace/... plugin internal/config/accounts internal/secret/...`,
	"internal/front/uplink": `common internal/front/httpapi internal/config internal/directory/... internal/port
		internal/relay/wire internal/workspace`,
	"internal/relay":        "common internal/relay/... internal/front/webui",
	"internal/ops":          "common internal/port persistence",
	"internal/port/service": "common internal/directory/... internal/front/httpapi internal/port",
	"internal/server": `common actors client cluster internal/front/... internal/ops/... internal/port/...
		internal/config internal/exec/sandbox internal/server/... persistence
		internal/secret`,
	"internal/server/upgrade": "internal/server/upgrade/early",
	"internal/server/carry":   "common internal/server/upgrade",

	// Programs that only drive a server, or stand in for a model. See also [light].
	"client":   "common client/internal/... internal/front/protocol internal/front/rest",
	"scripted": "common",
	"bench":    "common bench/internal/... persistence",
	// These tests see only what a user sees.
	"tests": "common tests/internal/... client scripted internal/exec/sandbox/sandboxtest internal/relay/wire",

	"cmd/troupe": `common cmd/troupe/internal/... actors bench client cluster scripted persistence
		internal/config internal/directory/profile internal/exec/... internal/front/... internal/model
		internal/ops/... internal/port internal/relay internal/secret internal/server/...
		internal/workspace internal/workspace/managed internal/workspace/mirror
		internal/secret/vault`,
}

// common is the vocabulary, the users, and the helpers that have one job each.
const common = "actors/session internal/base/... internal/identity internal/identity/audit internal/identity/token internal/identity/users"

// pure lists all that the core may import from outside the module: nothing that reads a
// disk, a network or a random source, and nothing that is concurrent.
var pure = struct{ packages, imports string }{
	packages: "actors/session ~lifecycle ~driver ~explain",
	imports:  "bytes cmp encoding/json errors fmt hash/fnv io regexp slices strconv strings time github.com/google/uuid",
}

// light lists the packages that a program can use without building the host's libraries.
var light = struct{ packages, without string }{
	packages: "client plugin scripted",
	without:  "github.com/asynkron/... github.com/cockroachdb/... github.com/nats-io/... google.golang.org/...",
}
