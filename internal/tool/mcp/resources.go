package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/identity"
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

// Resources asks a scope's servers what they offer. One that fails, is late
// or passes a limit adds only what it listed until then.
func (p *Pool) Resources(ctx context.Context, at identity.Scope, configured map[string]Config) Catalog {
	p.mu.Lock()
	var servers []*server
	for _, s := range p.useAndWait(ctx, at, configured).sorted() {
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
				p.options.Logger.Warn("MCP server's resources are incomplete", zap.String("directory", at.Directory),
					zap.String("server", s.name), zap.String("error", s.config.describe(err)))
			}
		})
	}
	asking.Wait()
	all := Catalog{Resources: []Resource{}, Templates: []Template{}}
	for _, part := range parts {
		all.Resources = append(all.Resources, part.Resources...)
		all.Templates = append(all.Templates, part.Templates...)
	}
	return all
}

func (s *server) listResources(ctx context.Context, c *Catalog) error {
	conn, err := s.ready(ctx)
	if err != nil {
		return err
	}
	defer conn.users.Done()
	if conn.capabilities().Resources == nil {
		return nil
	}
	ctx, cancel := requestContext(ctx, s.config.Catalog)
	defer cancel()
	listing := resourceListing{server: s.name, session: conn.session, catalog: c}
	resourcesErr := eachPage(ctx, func(cursor string) (string, error) { return listing.addResources(ctx, cursor) })
	templatesErr := eachPage(ctx, func(cursor string) (string, error) { return listing.addTemplates(ctx, cursor) })
	return errors.Join(resourcesErr, templatesErr)
}

// A resourceListing collects one server's resources and templates, up to their shared limits.
type resourceListing struct {
	server  string
	session *sdk.ClientSession
	catalog *Catalog
	count   int
	size    int
}

// charge counts one entry with this text, and fails if that exceeds a limit.
func (l *resourceListing) charge(text string) error {
	l.count++
	l.size += len(text)
	if l.count > maxResources || l.size > maxResourceBytes {
		return fmt.Errorf("there are more than %d, or than %d bytes of them", maxResources, maxResourceBytes)
	}
	return nil
}

// addResources adds one page of resources, and returns the cursor of the next.
func (l *resourceListing) addResources(ctx context.Context, cursor string) (string, error) {
	page, err := l.session.ListResources(ctx, &sdk.ListResourcesParams{Cursor: cursor})
	if err != nil {
		return "", err
	}
	for _, r := range page.Resources {
		if r == nil {
			continue
		}
		if err := l.charge(r.Name + r.URI + r.Description + r.MIMEType); err != nil {
			return "", err
		}
		l.catalog.Resources = append(l.catalog.Resources, Resource{
			Server:      l.server,
			Name:        r.Name,
			URI:         r.URI,
			Description: r.Description,
			MIMEType:    r.MIMEType,
		})
	}
	return page.NextCursor, nil
}

// addTemplates adds one page of templates, and returns the cursor of the next.
func (l *resourceListing) addTemplates(ctx context.Context, cursor string) (string, error) {
	page, err := l.session.ListResourceTemplates(ctx, &sdk.ListResourceTemplatesParams{Cursor: cursor})
	if err != nil {
		return "", err
	}
	for _, t := range page.ResourceTemplates {
		if t == nil {
			continue
		}
		if err := l.charge(t.Name + t.URITemplate + t.Description + t.MIMEType); err != nil {
			return "", err
		}
		l.catalog.Templates = append(l.catalog.Templates, Template{
			Server:      l.server,
			Name:        t.Name,
			URITemplate: t.URITemplate,
			Description: t.Description,
			MIMEType:    t.MIMEType,
		})
	}
	return page.NextCursor, nil
}
