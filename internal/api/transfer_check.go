package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/protocol"
)

// A shape lists, for each value of an object's "type" or "status", the keys that
// it must have.
type shape map[string]string

var (
	messageShapes = shape{
		"user": "text", "synthetic": "text", "system": "text", "skill": "skill name text", "idle": "outcome",
		"shell": "shellID command status", "compaction": "status reason", "assistant": "agent model.id model.providerID content",
		"agent-switched": "agent", "model-switched": "model.id model.providerID", "location-switched": "location.directory",
	}
	compactionShapes = shape{"running": "", "completed": "summary", "failed": "error.message"}
	shellShapes      = shape{"running": "", "exited": "", "timeout": "", "killed": ""}
	outcomeShapes    = shape{"succeeded": "", "failed": "", "interrupted": ""}
	partShapes       = shape{"text": "text", "reasoning": "text", "tool": "id name state"}
	stateShapes      = shape{"streaming": "input", "running": "input", "completed": "input content", "error": "input error.message"}
	contentShapes    = shape{"text": "text", "file": "uri mime"}
	finishes         = []string{"", "stop", "length", "tool-calls", "content-filter", "error", "unknown"}
)

func (s shape) check(v gjson.Result, key string) error {
	keys, known := s[v.Get(key).Str]
	if !known {
		return cmp.Or(need(v, key), fmt.Errorf("the %s %.50s is not known", key, v.Get(key).Raw))
	}
	return need(v, keys)
}

func need(v gjson.Result, keys string) error {
	for key := range strings.FieldsSeq(keys) {
		if v.Get(key).Type == gjson.Null {
			return fmt.Errorf("%q is missing", key)
		}
	}
	return nil
}

// readImport decodes and checks a whole file. An error says where the damage is.
func readImport(body []byte) (info session.Info, messages []session.Message, err error) {
	file, err := protocol.ReadTransfer(body)
	if err != nil {
		return info, nil, err
	}
	if info, err = readInfo(file.Info); err != nil {
		return info, nil, fmt.Errorf("info: %w", err)
	}
	var at *protocol.Location
	if err := decodeBody(file.Location, reflect.ValueOf(&at).Elem()); err != nil {
		return info, nil, fmt.Errorf("location: %w", err)
	}
	if at != nil {
		info.Directory = at.Directory
	}
	if info.Directory == "" {
		return info, nil, errors.New("the location has no directory")
	}
	positions := map[string]int{}
	for i, raw := range file.Messages {
		m, err := readMessage(raw)
		if first := positions[m.ID]; err == nil && first > 0 {
			err = fmt.Errorf("message %d has the id %.100q too", first, m.ID)
		}
		if err != nil {
			return info, nil, fmt.Errorf("message %d: %w", i+1, err)
		}
		if m.Kind == session.CompactionMessage && m.Input.Text == "" && i > 0 {
			// Only its provider can read such a summary, so all that it replaced stays.
			m.Keep = messages[0].ID
		}
		positions[m.ID], messages = i+1, append(messages, m)
	}
	return info, messages, nil
}

func readInfo(raw json.RawMessage) (session.Info, error) {
	var s protocol.Session
	if err := decodeBody(raw, reflect.ValueOf(&s).Elem()); err != nil {
		return session.Info{}, err
	}
	info := session.Info{
		ID: s.ID, Usage: importedUsage(&s.Tokens, &s.Cost), Outcome: s.Outcome,
		Created: s.Time.Created, Busy: s.Time.Busy, Idle: s.Time.Idle, Archived: s.Time.Archived,
		Setup: session.Setup{
			Parent: s.ParentID, Directory: s.Location.Directory, Title: s.Title,
			Agent: s.Agent, Model: refOf(s.Model), Metadata: s.Metadata, Rules: s.Permissions,
		},
	}
	if f := s.Fork; f != nil {
		info.Fork = &session.Fork{Session: f.SessionID, Message: f.Boundary.MessageID, Before: f.Boundary.Type == "before"}
	}
	if s.Outcome != "" {
		return info, outcomeShapes.check(gjson.ParseBytes(raw), "outcome")
	}
	return info, nil
}

func readMessage(raw json.RawMessage) (session.Message, error) {
	var m protocol.TransferMessage
	if tooDeep(raw) {
		return session.Message{}, fmt.Errorf("it is nested more than %d deep", maxNesting)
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
	return imported(m)
}

func checkMessage(m gjson.Result) error {
	if err := cmp.Or(messageShapes.check(m, "type"), need(m, "id time.created")); err != nil {
		return err
	}
	switch m.Get("type").Str {
	case "compaction":
		return compactionShapes.check(m, "status")
	case "shell":
		return shellShapes.check(m, "status")
	case "idle":
		return outcomeShapes.check(m, "outcome")
	case "user":
		return cmp.Or(
			checkEach(m, "files", func(f gjson.Result) error { return need(f, "data mime") }),
			checkEach(m, "agents", func(a gjson.Result) error { return need(a, "name") }),
			checkEach(m, "skills", func(s gjson.Result) error { return need(s, "id name") }))
	}
	if finish := m.Get("finish").Str; !slices.Contains(finishes, finish) {
		return fmt.Errorf("the finish %.50q is not known", finish)
	}
	return checkEach(m, "content", checkPart)
}

func checkPart(p gjson.Result) error {
	if err := partShapes.check(p, "type"); err != nil || p.Get("type").Str != "tool" {
		return err
	}
	state := p.Get("state")
	if err := stateShapes.check(state, "status"); err != nil {
		return err
	}
	if state.Get("status").Str != "streaming" && !state.Get("input").IsObject() {
		return errors.New("the input is no object")
	}
	return checkEach(state, "content", func(c gjson.Result) error { return contentShapes.check(c, "type") })
}

func checkEach(v gjson.Result, key string, check func(gjson.Result) error) error {
	for i, entry := range v.Get(key).Array() {
		if err := check(entry); err != nil {
			return fmt.Errorf("%s[%d]: %w", key, i, err)
		}
	}
	return nil
}
