//go:build realclients

package realclients

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// obey lets a prompt in client.mjs say what the model does: "TOOL {ARGUMENTS}",
// "stall" or "fail". Anything else is answered with text.
func obey(r *scripted.Request) scripted.Reply {
	verb, arguments, _ := strings.Cut(r.Prompt(), " ")
	switch {
	case verb == "stall":
		return rig.Stall("Thinking")
	case verb == "fail":
		return rig.Refuse("refused")
	case slices.Contains(r.Tools, verb) && r.Step() == 0:
		return scripted.Run(scripted.Call{Tool: verb, Arguments: arguments})
	}
	return scripted.Reply{Reasoning: []string{"Hm."}, Text: []string{"Do", "ne."}}
}

func TestTheClientLibraryDrivesEveryRoute(t *testing.T) {
	s := newFixture(t)
	s.Model.Script(obey)
	s.Write(".opencode/commands/greet.md", "Say hello to $ARGUMENTS.")
	s.Write(".opencode/skills/tidy/SKILL.md", "---\ndescription: Tidies\n---\nSweep.")
	s.Serve()
	served := s.Call(http.StatusOK, "GET", "/openapi.json", nil).Get("paths").Map()
	node(t, s.Site, "client.mjs", s.address).Exits(0)
	s.close()

	var routes []string
	for path, methods := range served {
		// No call of a plugin can succeed. The terminal UI's tests have the refusal.
		if strings.HasPrefix(path, "/api/") && !strings.HasPrefix(path, "/api/troupe/") && !strings.HasPrefix(path, "/api/rpc/") {
			for method, operation := range methods.Map() {
				if !strings.HasSuffix(operation.Get("summary").Str, "not built") {
					routes = append(routes, strings.ToUpper(method)+" "+path)
				}
			}
		}
	}
	if len(routes) == 0 {
		t.Fatal("/openapi.json lists no routes")
	}
	for _, route := range unused(routes, s.exchanges) {
		t.Errorf("%s is served, and client.mjs does not use it", route)
	}
}

// unused returns the routes that no exchange has used with success.
func unused(routes []string, exchanges []exchange) []string {
	parameter := regexp.MustCompile(`\{[^}]*\}`)
	return slices.DeleteFunc(slices.Clone(routes), func(route string) bool {
		pattern := regexp.MustCompile("^" + parameter.ReplaceAllString(route, "[^/]+") + "$")
		return slices.ContainsFunc(exchanges, func(e exchange) bool {
			// A request for a route with no parameter there counts for that alone.
			request := e.Method + " " + e.Path
			return e.Status/100 == 2 && pattern.MatchString(request) && (request == route || !slices.Contains(routes, request))
		})
	})
}
