package rig

import (
	"strings"

	"github.com/troupe/troupe/scripted"
)

// AllowAll has the permission rules allow every call, so that only the sandbox refuses.
func (s *Site) AllowAll() {
	s.Config["permissions"] = []Object{{"action": "*", "resource": "*", "effect": "allow"}}
}

// UseWorkspaceLevel is [Site.AllowAll] at the level workspace. It returns the config's "sandbox".
func (s *Site) UseWorkspaceLevel() Object {
	sandbox := Object{"level": "workspace"}
	s.Config["sandbox"] = sandbox
	s.AllowAll()
	return sandbox
}

// UseAll runs a turn in which the model makes the calls in one step, and returns the request with their results.
func (s Session) UseAll(calls ...scripted.Call) *scripted.Request {
	s.site.t.Helper()
	model := s.site.Model
	before := len(model.Requests())
	model.Expect(scripted.Run(calls...), scripted.Say("Done."))
	s.Prompt("Go.")
	request := model.Await(before + 2)
	s.Await("idle")
	return request
}

// Use is [Session.UseAll] for one call, and returns what the model is told.
func (s Session) Use(tool string, input Object) string {
	s.site.t.Helper()
	return strings.Join(s.UseAll(scripted.Use(tool, input)).Results(), "\n")
}

// Run is [Session.Use] for a shell command.
func (s Session) Run(command string) string {
	s.site.t.Helper()
	return s.Use("shell", Object{"command": command})
}
