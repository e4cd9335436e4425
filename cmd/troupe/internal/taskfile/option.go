package taskfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/mirror"
)

// Options are the names of what can be set in a task: the columns of a file, and flags of troupe run.
var Options = []string{
	"id", "prompt", "repo", "ref", "setup", "push", "cost", "timeout", "schema",
	"model", "agent", "command", "title", "dir", "file", "auto",
}

// A Parser turns the text of options into a task's fields. It reads each file that they name once.
type Parser struct {
	// Dir is where relative paths start. It is absolute.
	Dir string

	schemas     map[string]json.RawMessage
	attachments map[string]session.Attachment
}

// Set sets one of [Options] in t. Each "file" adds an attachment.
func (p *Parser) Set(t *session.NewTask, option, value string) (err error) {
	switch option {
	case "id":
		t.ID = value
		if strings.ContainsAny(value, "\r\n") {
			return errors.New("it has more than one line")
		}
	case "prompt":
		t.Prompt = value
	case "repo":
		t.Repository = p.repository(value)
	case "ref":
		t.Ref = value
		return plainly(mirror.CheckRef(value))
	case "setup":
		t.Setup = value
	case "push":
		t.Push = value
		return plainly(mirror.CheckBranch(strings.ReplaceAll(value, idPlaceholder, "id")))
	case "cost":
		t.Budget.Cost, err = ParseCost(value)
	case "timeout":
		t.TimeoutMs, err = parseTimeout(value)
	case "schema":
		t.Schema, err = p.schema(value)
	case "model":
		t.Model = value
		if !modelName.MatchString(value) {
			return fmt.Errorf("%.100q is not of the form provider/name", value)
		}
	case "agent":
		t.Agent = value
	case "command":
		t.Command = strings.TrimPrefix(value, "/")
	case "title":
		t.Title = value
	case "dir":
		t.Directory = p.path(value)
	case "file":
		var file session.Attachment
		file, err = remember(&p.attachments, p.path(value), Attach)
		t.Files = append(t.Files, file)
	case "auto":
		t.Approvals, err = parseAuto(value)
	}
	return err
}

// Check refuses options that do not go together.
func Check(t session.NewTask) error {
	switch {
	case t.Repository != "" && t.Directory != "":
		return errors.New("repo and dir exclude each other: a task with a repository works in a checkout of its own")
	case t.Repository != "":
		return nil
	case t.Ref != "":
		return needsRepository("ref")
	case t.Setup != "":
		return needsRepository("setup")
	case t.Push != "":
		return needsRepository("push")
	}
	return nil
}

// plainly takes the words "invalid request" off an error, since no request has been made.
func plainly(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(strings.TrimPrefix(err.Error(), session.ErrInvalid.Error()+": "))
}

func needsRepository(option string) error {
	return fmt.Errorf("%s needs a repository: give --repo a URL or a path, such as . for this checkout", option)
}

func remember[T any](known *map[string]T, key string, load func(string) (T, error)) (T, error) {
	value, found := (*known)[key]
	if found {
		return value, nil
	}
	value, err := load(key)
	if err != nil {
		return value, err
	}
	if *known == nil {
		*known = map[string]T{}
	}
	(*known)[key] = value
	return value, nil
}

func (p *Parser) path(text string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(text, "~/") { // No shell has seen a file's cells.
		return filepath.Join(home, text[len("~/"):])
	}
	if filepath.IsAbs(text) {
		return filepath.Clean(text)
	}
	return filepath.Join(p.Dir, text)
}

// repository makes a path absolute. As for git, an address with a colon before any slash is not a path.
func (p *Parser) repository(address string) string {
	start, _, _ := strings.Cut(address, "/")
	if strings.Contains(start, ":") {
		return address
	}
	return p.path(address)
}

var (
	modelName = regexp.MustCompile(`^[^/#\s]+/[^#]`)
	// decimalComma matches an amount whose comma cannot be one between thousands.
	decimalComma = regexp.MustCompile(`^(0,\d+|\d+,(\d\d?|\d{4,}))$`)
	// clockTime is how a spreadsheet writes a duration.
	clockTime = regexp.MustCompile(`^(\d+):([0-5]\d):([0-5]\d)$`)
)

// ParseCost reads an amount of US dollars.
func ParseCost(text string) (float64, error) {
	number := strings.TrimSpace(strings.Trim(text, "$"))
	if decimalComma.MatchString(number) {
		number = strings.Replace(number, ",", ".", 1)
	}
	cost, err := strconv.ParseFloat(number, 64)
	if err != nil || math.IsNaN(cost) || math.IsInf(cost, 0) || cost <= 0 {
		return 0, fmt.Errorf("%.100q is not an amount of US dollars above zero, such as 5 or 0.25", text)
	}
	return cost, nil
}

func parseTimeout(text string) (ms int64, err error) {
	compact := strings.ToLower(strings.Join(strings.Fields(text), ""))
	timeout, err := time.ParseDuration(clockTime.ReplaceAllString(compact, "${1}h${2}m${3}s"))
	if err != nil || timeout < time.Millisecond {
		return 0, fmt.Errorf("%.100q is not a duration above zero with its unit, such as 90s, 20m or 1h30m", text)
	}
	return timeout.Milliseconds(), nil
}

func parseAuto(text string) (session.Unattended, error) {
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "1":
		return session.ApproveRequests, nil
	case "false", "f", "no", "n", "0":
		return session.RejectRequests, nil
	}
	return "", fmt.Errorf("%.100q is neither true nor false", text)
}
