package rig

import (
	"strings"

	"github.com/troupe/troupe/scripted"
)

// UseWorkspaceLevel leaves it to the sandbox alone to refuse, and returns its part of the config.
func (s *Site) UseWorkspaceLevel() Object {
	sandbox := Object{"level": "workspace"}
	s.Config["sandbox"] = sandbox
	s.Config["permissions"] = []Object{{"action": "*", "resource": "*", "effect": "allow"}}
	return sandbox
}

// Use runs a turn in which the model calls one tool, and returns what the model is told.
func (s Session) Use(tool string, input Object) string {
	s.site.t.Helper()
	model := s.site.Model
	before := len(model.Requests())
	model.Expect(scripted.Run(scripted.Use(tool, input)), scripted.Say("Done."))
	s.Prompt("Go.")
	results := model.Await(before + 2).Results()
	s.Await("idle")
	return strings.Join(results, "\n")
}

// Run is [Session.Use] for a shell command.
func (s Session) Run(command string) string {
	s.site.t.Helper()
	return s.Use("shell", Object{"command": command})
}
