//go:build realclients

package realclients

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/tests/internal/rig"
)

const (
	// The UI has no sidebar at this width.
	columns, rows = "110", "50"
	// glance is the pause before each look at the screen. A toast stays for seconds.
	glance = 50 * time.Millisecond
	// working is in the footer for as long as the session is busy.
	working = "esc interrupt"
)

// toast matches the box at the top right in which the UI reports errors.
var toast = regexp.MustCompile(`\A(.*\n){0,2}.*┃ {10,}┃ *\n(.*┃ *\n)+`)

// menuEntry matches a command in the menu above the editor.
var menuEntry = regexp.MustCompile(`┃ /\S+`)

// refusals holds the requests of the UI that may fail, with the status.
var refusals = map[string]int{
	// The UI asks a plugin for the session's goal, and Troupe has no plugins.
	"POST /api/rpc/opencode.goal/get": http.StatusBadRequest,
}

// terminal is OpenCode's terminal UI, in a tmux server of its own. Any toast
// fails the test, as does a request that fails.
type terminal struct{ *fixture }

func (s *fixture) terminal() terminal {
	s.t.Helper()
	ui := terminal{s}
	s.Start(s.Command("tmux", "-S", ui.socket(), "-f", "/dev/null", "-D"))
	rig.Until(s.t, "tmux is ready", func() bool {
		return s.Command("tmux", "-S", ui.socket(), "list-sessions").Run() == nil
	})
	ui.tmux("new-session", "-d", "-x", columns, "-y", rows, program(), "--server", s.address)
	s.t.Cleanup(func() {
		ui.tmux("kill-server")
		s.close()
		for _, failure := range failures(s.exchanges) {
			s.t.Error(failure)
		}
	})
	return ui
}

// failures returns the requests that failed, other than the known refusals.
func failures(exchanges []exchange) (found []string) {
	id := regexp.MustCompile(`/[a-z]+_\w+`)
	for _, e := range exchanges {
		route := e.Method + " " + id.ReplaceAllString(e.Path, "/{id}")
		if e.Status >= http.StatusBadRequest && e.Status != refusals[route] {
			found = append(found, fmt.Sprintf("%s: %d %s", route, e.Status, e.Body))
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// excuse waits for a refusal that OpenCode would not make, and takes it off the record.
func (ui terminal) excuse(status int, pathEnd string) {
	ui.t.Helper()
	rig.Until(ui.t, pathEnd+" is refused", func() bool {
		ui.mu.Lock()
		defer ui.mu.Unlock()
		before := len(ui.exchanges)
		ui.exchanges = slices.DeleteFunc(ui.exchanges, func(e exchange) bool {
			return e.Status == status && strings.HasSuffix(e.Path, pathEnd)
		})
		return len(ui.exchanges) < before
	})
}

func (ui terminal) socket() string { return filepath.Join(ui.Home, "tmux") }

func (ui terminal) tmux(args ...string) string {
	ui.t.Helper()
	out, err := ui.Command("tmux", append([]string{"-u", "-S", ui.socket()}, args...)...).CombinedOutput()
	if err != nil {
		ui.t.Fatalf("tmux %v: %v: %s", args, err, out)
	}
	return string(out)
}

// watch waits until the screen is as wanted, and returns it.
func (ui terminal) watch(what string, wanted func(screen string) bool) (screen string) {
	ui.t.Helper()
	if !rig.Eventually(func() bool {
		time.Sleep(glance)
		screen = ui.tmux("capture-pane", "-p")
		return wanted(screen)
	}) {
		ui.t.Fatalf("the screen never showed %s:\n%s", what, screen)
	}
	return screen
}

// until is watch, and ends the test at a toast or a crash.
func (ui terminal) until(what string, wanted func(screen string) bool) {
	ui.t.Helper()
	alarming := func(screen string) bool {
		return toast.MatchString(screen) || strings.Contains(screen, "OpenCode crashed")
	}
	screen := ui.watch(what, func(screen string) bool { return alarming(screen) || wanted(screen) })
	if alarming(screen) {
		ui.t.Fatalf("an error came instead of %s:\n%s", what, screen)
	}
}

// shows waits until all the texts are on the screen at once.
func (ui terminal) shows(texts ...string) {
	ui.t.Helper()
	ui.until(fmt.Sprintf("%q", texts), func(screen string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(screen, text) })
	})
}

// hides waits until the text is gone.
func (ui terminal) hides(text string) {
	ui.t.Helper()
	ui.until(fmt.Sprintf("the end of %q", text), func(screen string) bool { return !strings.Contains(screen, text) })
}

// settles waits for the texts, and then for the end of the turn.
func (ui terminal) settles(texts ...string) {
	ui.t.Helper()
	ui.shows(texts...)
	ui.hides(working)
}

// press takes tmux's name of a key.
func (ui terminal) press(key string) {
	ui.t.Helper()
	ui.tmux("send-keys", key)
}

func (ui terminal) write(text string) {
	ui.t.Helper()
	ui.tmux("send-keys", "-l", text)
}

// submit types a line and enters it.
func (ui terminal) submit(text string) {
	ui.t.Helper()
	ui.write(text)
	ui.shows(text)
	ui.press("Enter")
}

// slash runs one of the UI's commands, once it is the first that is offered.
func (ui terminal) slash(name string) {
	ui.t.Helper()
	ui.write("/" + name)
	ui.until("the menu for /"+name, func(screen string) bool {
		return strings.Contains(screen, "┃  /"+name+"\n") && menuEntry.FindString(screen) == "┃ /"+name
	})
	ui.press("Enter")
}

// interrupt presses Escape twice, and again if the UI forgot the first in between.
func (ui terminal) interrupt() {
	ui.t.Helper()
	const armed = "esc again to interrupt"
	last := ""
	ui.until("an interrupted turn", func(screen string) bool {
		for _, hint := range []string{working, armed} {
			if strings.Contains(screen, hint) && hint != last {
				last = hint
				ui.press("Escape")
			}
		}
		return strings.Contains(screen, "· interrupted") && !strings.Contains(screen, "esc ")
	})
}
