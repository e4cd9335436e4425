package demo

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/scripted"
)

// The prompts that the script knows.
const (
	fixPrompt      = "The test fails. Fix it."
	stubbornPrompt = "Run stubborn.sh."
	explainPrompt  = "Explain what a journal is."
	followUpPrompt = "Now say it in one word."
	buildPrompt    = "Build the release."
	changePrompt   = "Add a greeting."
	inspectPrompt  = "Look at your files."
)

const (
	explanationStart = "A journal is a record of events, "
	explanation      = explanationStart + "written before anyone acts on them."
)

// script stands in for a model.
type script struct {
	pace time.Duration
	// Each session's first reply is held until all sessions have asked, to prove that they run at once.
	crowd    int64
	arrived  atomic.Int64
	together chan struct{}
	// explained counts the requests for the explanation. The first never ends.
	explained atomic.Int64
	// buildOutput is the string that the model got as the build's result.
	buildOutput atomic.Value
}

func newScript(crowd int, pace time.Duration) *script {
	return &script{pace: pace, crowd: int64(crowd), together: make(chan struct{})}
}

func (s *script) reply(r *scripted.Request) scripted.Reply {
	if slices.ContainsFunc(r.Messages, func(m scripted.Message) bool { return m.Text == changePrompt }) {
		return s.workOnFiles(r)
	}
	switch r.Prompt() {
	case fixPrompt:
		return s.fix(r)
	case stubbornPrompt:
		if r.Step() == 0 {
			return shell("sh stubborn.sh")
		}
		return s.say("The script has ended.")
	case explainPrompt:
		calls := s.explained.Add(1)
		if calls == 1 {
			return scripted.Reply{Text: []string{explanationStart}, Hold: make(chan struct{})}
		}
		return s.say(explanation)
	case followUpPrompt:
		return s.say("Memory.")
	}
	return s.build(r)
}

func (s *script) fix(r *scripted.Request) scripted.Reply {
	switch r.Step() {
	case 0:
		arrived := s.arrived.Add(1)
		if arrived == s.crowd {
			close(s.together)
		}
		reply := shell("sh test.sh")
		reply.Hold = s.together
		return reply
	case 1:
		return scripted.Run(scripted.Use("read", map[string]string{"path": "add.sh"}))
	case 2:
		args := map[string]string{"path": "add.sh", "oldString": "$1 - $2", "newString": "$1 + $2"}
		return scripted.Run(scripted.Use("edit", args))
	case 3:
		return shell("sh test.sh")
	}
	return s.say("add subtracted. It adds now, and the test passes.")
}

// workOnFiles does not go by the last prompt, since the host's note on a new checkout may follow that.
func (s *script) workOnFiles(r *scripted.Request) scripted.Reply {
	switch {
	case r.Step() > 0:
		return s.say("Done.")
	case r.Prompt() == changePrompt:
		return shell(changeCommand + inspectCommand)
	}
	return shell(inspectCommand)
}

func (s *script) build(r *scripted.Request) scripted.Reply {
	results := r.Results()
	if len(results) == 0 {
		return shell("sh build.sh")
	}
	s.buildOutput.Store(results[0])
	return s.say("The release is built.")
}

func (s *script) say(text string) scripted.Reply {
	return scripted.Reply{Text: strings.SplitAfter(text, " "), Pace: s.pace}
}

func shell(command string) scripted.Reply {
	return scripted.Run(scripted.Use("shell", map[string]string{"command": command}))
}
