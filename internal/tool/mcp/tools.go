package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/actors/session"
)

const (
	// maxName is the longest name of a tool that every provider takes.
	maxName = 64
	// maxTools is how many tools one server may offer.
	maxTools = 512
	// maxDescription is where a description is cut.
	maxDescription = 8 << 10
	// maxDefinition bounds a tool's own name and its schema together.
	maxDefinition = 128 << 10
	// maxMembersToolBytes bounds all the tools of a server that a member has added.
	maxMembersToolBytes = 1 << 20
	// maxPages bounds the requests for one list.
	maxPages = 100
)

// A Tool is a server's tool, as a model sees it.
type Tool struct {
	// Name is "server_tool", in at most 64 letters, digits, dashes and
	// underscores. One that is too long or not unique ends in a hash.
	Name string
	// Server is the configured name of the server that has it, and Instructions what
	// that server wants a model to know of all its tools.
	Server, Instructions string
	Description          string
	// Parameters is the JSON Schema of the input, with whatever faults the server gave it.
	Parameters json.RawMessage
	// Call returns the server's answer; a refusal is a result with a Failure.
	// An error that does not wrap ErrInDoubt means that the call did not run.
	Call func(ctx context.Context, input json.RawMessage) (session.Result, error)
}

// A definition is a tool as its server listed it.
type definition struct{ name, description, schema string }

func (c *connection) listTools(timeout time.Duration) ([]definition, error) {
	if c.capabilities().Tools == nil {
		return nil, nil
	}
	ctx, cancel := requestContext(context.Background(), timeout)
	defer cancel()
	var tools []definition
	size := 0
	err := eachPage(ctx, func(cursor string) (string, error) {
		page, err := c.session.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
		if err != nil {
			return "", err
		}
		for _, t := range page.Tools {
			schema, _ := json.Marshal(t.InputSchema) // It was decoded from JSON.
			d := definition{t.Name, clip(t.Description, maxDescription), string(schema)}
			if len(d.name)+len(d.schema) > maxDefinition {
				return "", fmt.Errorf("the tool %.64q takes over %d bytes", d.name, maxDefinition)
			}
			size += len(d.name) + len(d.description) + len(d.schema)
			if c.trust == fromMember && size > maxMembersToolBytes {
				return "", fmt.Errorf("they take over %d bytes", maxMembersToolBytes)
			}
			tools = append(tools, d)
			if len(tools) > maxTools {
				return "", fmt.Errorf("there are more than %d", maxTools)
			}
		}
		return page.NextCursor, nil
	})
	slices.SortStableFunc(tools, func(a, b definition) int { return cmp.Compare(a.name, b.name) })
	return slices.CompactFunc(tools, func(a, b definition) bool { return a.name == b.name }), err
}

// eachPage calls fetch with each cursor that it returns, until there is none.
func eachPage(ctx context.Context, fetch func(cursor string) (next string, err error)) (err error) {
	var cursor string
	for range maxPages {
		if cursor, err = fetch(cursor); err != nil {
			return causeOr(ctx, err)
		}
		if cursor == "" {
			return nil
		}
	}
	return fmt.Errorf("the list has more than %d pages", maxPages)
}

// toolsOf names the tools of servers. All that would share a name get a hash,
// so that none inherits a permission which was meant for another.
func toolsOf(servers []*server) (tools []Tool) {
	claims := map[string]int{}
	for _, s := range servers {
		for _, d := range s.tools {
			claims[plainName(s.name, d.name)]++
			claims[hashedName(s.name, d.name)]++
		}
	}
	for _, s := range servers {
		for _, d := range s.tools {
			name := plainName(s.name, d.name)
			if len(name) > maxName || claims[name] > 1 {
				name = hashedName(s.name, d.name)
			}
			tools = append(tools, Tool{
				Name:         name,
				Server:       s.name,
				Instructions: s.instructions,
				Description:  d.description,
				Parameters:   json.RawMessage(d.schema),
				Call: func(ctx context.Context, input json.RawMessage) (session.Result, error) {
					return s.call(ctx, d.name, input)
				},
			})
		}
	}
	slices.SortFunc(tools, func(a, b Tool) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(tools, func(a, b Tool) bool { return a.Name == b.Name })
}

func plainName(server, tool string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9', r == '-':
			return r
		default:
			return '_'
		}
	}, server+"_"+tool)
}

func hashedName(server, tool string) string {
	sum := sha256.Sum256([]byte(server + "\x00" + tool))
	suffix := fmt.Sprintf("_%x", sum[:4])
	return clip(plainName(server, tool), maxName-len(suffix)) + suffix
}
