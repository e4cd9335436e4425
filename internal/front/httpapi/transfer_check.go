package httpapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/front/transfer"
)

// maxMessageNesting is just under the limit of encoding/json, because a model can nest a tool
// call's arguments to any depth.
const maxMessageNesting = 9000

// requiredKeys maps each allowed value of an object's "type" or "status" to the keys that the
// object must then have, separated by spaces.
type requiredKeys map[string]string

var (
	messageKeys = requiredKeys{
		"user":              "text",
		"synthetic":         "text",
		"system":            "text",
		"skill":             "skill name text",
		"idle":              "outcome",
		"shell":             "shellID command status",
		"compaction":        "status reason",
		"assistant":         "agent model.id model.providerID content",
		"agent-switched":    "agent",
		"model-switched":    "model.id model.providerID",
		"location-switched": "location.directory",
	}
	compactionKeys = requiredKeys{"running": "", "completed": "summary", "failed": "error.message"}
	shellKeys      = requiredKeys{"running": "", "exited": "", "timeout": "", "killed": ""}
	outcomeKeys    = requiredKeys{"succeeded": "", "failed": "", "interrupted": ""}
	partKeys       = requiredKeys{"text": "text", "reasoning": "text", "tool": "id name state"}
	stateKeys      = requiredKeys{
		"streaming": "input",
		"running":   "input",
		"completed": "input content",
		"error":     "input error.message",
	}
	contentKeys = requiredKeys{"text": "text", "file": "uri mime"}
	finishes    = []string{"", "stop", "length", "tool-calls", "content-filter", "error", "unknown"}
)

func (s requiredKeys) check(v gjson.Result, key string) error {
	keys, known := s[v.Get(key).Str]
	if !known {
		if err := requireKeys(v, key); err != nil {
			return err
		}
		return fmt.Errorf("the %s %.50s is not known", key, v.Get(key).Raw)
	}
	return requireKeys(v, keys)
}

func requireKeys(v gjson.Result, keys string) error {
	for key := range strings.FieldsSeq(keys) {
		if v.Get(key).Type == gjson.Null {
			return fmt.Errorf("%q is missing", key)
		}
	}
	return nil
}

// exportFile is the body of an import. It is read twice, a message at a time: to
// check all of it, and then to write it.
type exportFile struct {
	body            *io.SectionReader
	maxMessageBytes int64
}

func (f exportFile) scan(visit func(json.RawMessage) error) (transfer.File, error) {
	return transfer.Scan(io.NewSectionReader(f.body, 0, f.body.Size()), f.maxMessageBytes, visit)
}

// check returns the session, if the whole file is sound. An error says where the damage is.
func (f exportFile) check() (info session.Info, err error) {
	// An error in the JSON or in the info takes precedence over one in a message.
	var damaged error
	positions := map[[sha256.Size]byte]int{} // by the hash of an id, which may be of any length
	file, err := f.scan(func(raw json.RawMessage) error {
		if damaged != nil {
			return nil //nolint:nilerr // It is returned once the rest has been scanned.
		}
		m, err := readMessage(raw)
		id := sha256.Sum256([]byte(m.ID))
		position := len(positions) + 1
		if first := positions[id]; err == nil && first > 0 {
			err = fmt.Errorf("message %d has the id %.100q too", first, m.ID)
		}
		if err != nil {
			damaged = fmt.Errorf("message %d: %w", position, err)
		}
		positions[id] = position
		return nil
	})
	if err != nil {
		return info, err
	}
	if info, err = readInfo(file.Info); err != nil {
		return info, fmt.Errorf("info: %w", err)
	}
	var at *protocol.Location
	if err := decodeBody(file.Location, reflect.ValueOf(&at).Elem()); err != nil {
		return info, fmt.Errorf("location: %w", err)
	}
	if at != nil {
		info.Directory = at.Directory
	}
	if info.Directory == "" {
		return info, errors.New("the location has no directory")
	}
	return info, damaged
}

// messages yields the messages of a file that check has passed.
func (f exportFile) messages(yield func(session.Message, error) bool) {
	stopped := errors.New("no more messages are wanted")
	var first string // the id of the first message
	_, err := f.scan(func(raw json.RawMessage) error {
		m, err := readMessage(raw)
		if err != nil {
			return err
		}
		if m.Kind == session.CompactionMessage && m.Input.Text == "" {
			// The summary is in a form that only its provider can read, so keep every message it replaced.
			m.Keep = first
		}
		first = cmp.Or(first, m.ID)
		if !yield(m, nil) {
			return stopped
		}
		return nil
	})
	if err != nil && !errors.Is(err, stopped) {
		yield(session.Message{}, err)
	}
}

func readInfo(raw json.RawMessage) (session.Info, error) {
	var s protocol.Session
	if err := decodeBody(raw, reflect.ValueOf(&s).Elem()); err != nil {
		return session.Info{}, err
	}
	info := session.Info{
		ID:       s.ID,
		Usage:    importedUsage(&s.Tokens, &s.Cost),
		Outcome:  s.Outcome,
		Created:  s.Time.Created,
		Busy:     s.Time.Busy,
		Idle:     s.Time.Idle,
		Archived: s.Time.Archived,
		Setup: session.Setup{
			Parent:    s.ParentID,
			Directory: s.Location.Directory,
			Title:     s.Title,
			Agent:     s.Agent,
			Model:     refOf(s.Model),
			Metadata:  s.Metadata,
			Rules:     s.Permissions,
		},
	}
	if f := s.Fork; f != nil {
		info.Fork = &session.Fork{Session: f.SessionID, Message: f.Boundary.MessageID, Before: f.Boundary.Type == "before"}
	}
	if s.Outcome != "" {
		return info, outcomeKeys.check(gjson.ParseBytes(raw), "outcome")
	}
	return info, nil
}

func readMessage(raw json.RawMessage) (session.Message, error) {
	var m protocol.TransferMessage
	if tooDeep(raw, maxMessageNesting) {
		return session.Message{}, fmt.Errorf("it is nested more than %d deep", maxMessageNesting)
	}
	if err := json.Unmarshal(raw, &m); err != nil {
		if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			key := e.Field[strings.LastIndex(e.Field, ".")+1:]
			err = fmt.Errorf("%.100q has the wrong type: %.50s", cmp.Or(key, "message"), e.Value)
		}
		return session.Message{}, err
	}
	if err := checkMessage(gjson.ParseBytes(raw)); err != nil {
		return session.Message{}, err
	}
	return importedMessage(m)
}

func checkAttachments(m gjson.Result) error {
	if err := checkEach(m, "files", func(f gjson.Result) error { return requireKeys(f, "data mime") }); err != nil {
		return err
	}
	if err := checkEach(m, "agents", func(a gjson.Result) error { return requireKeys(a, "name") }); err != nil {
		return err
	}
	return checkEach(m, "skills", func(s gjson.Result) error { return requireKeys(s, "id name") })
}

func checkMessage(m gjson.Result) error {
	if err := messageKeys.check(m, "type"); err != nil {
		return err
	}
	if err := requireKeys(m, "id time.created"); err != nil {
		return err
	}
	switch m.Get("type").Str {
	case "compaction":
		return compactionKeys.check(m, "status")
	case "shell":
		return shellKeys.check(m, "status")
	case "idle":
		return outcomeKeys.check(m, "outcome")
	case "user":
		return checkAttachments(m)
	}
	if finish := m.Get("finish").Str; !slices.Contains(finishes, finish) {
		return fmt.Errorf("the finish %.50q is not known", finish)
	}
	return checkEach(m, "content", checkPart)
}

func checkPart(p gjson.Result) error {
	if err := partKeys.check(p, "type"); err != nil {
		return err
	}
	if p.Get("type").Str != "tool" {
		return nil
	}
	state := p.Get("state")
	if err := stateKeys.check(state, "status"); err != nil {
		return err
	}
	if state.Get("status").Str != "streaming" && !state.Get("input").IsObject() {
		return errors.New("the input is no object")
	}
	return checkEach(state, "content", func(c gjson.Result) error { return contentKeys.check(c, "type") })
}

func checkEach(v gjson.Result, key string, check func(gjson.Result) error) error {
	for i, entry := range v.Get(key).Array() {
		if err := check(entry); err != nil {
			return fmt.Errorf("%s[%d]: %w", key, i, err)
		}
	}
	return nil
}
