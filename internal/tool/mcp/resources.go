package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"
)

const (
	// maxResources bounds the resources and templates of one server together,
	// and maxResourceBytes their text.
	maxResources     = 10_000
	maxResourceBytes = 4 << 20
)

// Catalog is the data of GET /api/mcp/resource.
type Catalog struct {
	Resources []Resource `json:"resources"`
	Templates []Template `json:"templates"`
}

// A Resource is something that a server can read out.
type Resource struct {
	Server      string `json:"server"`
	Name        string `json:"name"`
	URI         string `json:"uri"`
	Description string `json:"description,omitempty"`
	MIMEType    string `json:"mimeType,omitempty"`
}

// A Template stands for a family of resources.
type Template struct {
	Server      string `json:"server"`
	Name        string `json:"name"`
	URITemplate string `json:"uriTemplate"`
	Description string `json:"description,omitempty"`
	MIMEType    string `json:"mimeType,omitempty"`
}

// Resources asks directory's servers what they offer. One that fails, is late
// or passes a limit adds only what it listed until then.
func (p *Pool) Resources(ctx context.Context, directory string, configured map[string]Config) Catalog {
	p.mu.Lock()
	var servers []*server
	for _, s := range p.settled(ctx, directory, configured).sorted() {
		if s.tried && (s.state.Status == Connected || s.state.Status == Pending) {
			servers = append(servers, s)
		}
	}
	p.mu.Unlock()

	parts := make([]Catalog, len(servers))
	var asking sync.WaitGroup
	for i, s := range servers {
		asking.Go(func() {
			if err := s.listResources(ctx, &parts[i]); err != nil && ctx.Err() == nil {
				p.options.Logger.Warn("MCP server's resources are incomplete", zap.String("directory", directory),
					zap.String("server", s.name), zap.String("error", s.config.describe(err)))
			}
		})
	}
	asking.Wait()
	all := Catalog{[]Resource{}, []Template{}}
	for _, part := range parts {
		all.Resources, all.Templates = append(all.Resources, part.Resources...), append(all.Templates, part.Templates...)
	}
	return all
}

func (s *server) listResources(ctx context.Context, c *Catalog) error {
	l, err := s.ready(ctx)
	if err != nil || l.capabilities().Resources == nil {
		return err
	}
	ctx, cancel := within(ctx, s.config.Catalog)
	defer cancel()
	var count, size int
	full := func(text string) bool {
		count, size = count+1, size+len(text)
		return count > maxResources || size > maxResourceBytes
	}
	errFull := fmt.Errorf("there are more than %d, or than %d bytes of them", maxResources, maxResourceBytes)
	resourcesErr := eachPage(ctx, func(cursor string) (string, error) {
		page, err := l.session.ListResources(ctx, &sdk.ListResourcesParams{Cursor: cursor})
		if err != nil {
			return "", err
		}
		for _, r := range page.Resources {
			if r == nil {
				continue
			} else if full(r.Name + r.URI + r.Description + r.MIMEType) {
				return "", errFull
			}
			c.Resources = append(c.Resources, Resource{s.name, r.Name, r.URI, r.Description, r.MIMEType})
		}
		return page.NextCursor, nil
	})
	return errors.Join(resourcesErr, eachPage(ctx, func(cursor string) (string, error) {
		page, err := l.session.ListResourceTemplates(ctx, &sdk.ListResourceTemplatesParams{Cursor: cursor})
		if err != nil {
			return "", err
		}
		for _, t := range page.ResourceTemplates {
			if t == nil {
				continue
			} else if full(t.Name + t.URITemplate + t.Description + t.MIMEType) {
				return "", errFull
			}
			c.Templates = append(c.Templates, Template{s.name, t.Name, t.URITemplate, t.Description, t.MIMEType})
		}
		return page.NextCursor, nil
	}))
}
