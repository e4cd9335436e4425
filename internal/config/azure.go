package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/credentials"
	"github.com/troupe/troupe/internal/model/providers"
	"github.com/troupe/troupe/internal/secret"
)

// deploymentsVersion is sent to a deployment's own address, which demands a dated version.
const deploymentsVersion = "2025-04-01-preview"

var (
	// azureHost matches a resource's host. It captures its name, and the suffix of its cloud.
	azureHost = lazyPattern(`^([^.]+)\.(?:openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$`)
	// azureOperation matches the end of the addresses that the portal shows for a deployment.
	azureOperation = lazyPattern(`(/chat/completions|/responses|/messages)?/*$`)
	// azureAPI matches the end of a resource's path, where that names one of its APIs.
	azureAPI = lazyPattern(`/(openai|anthropic)(/v1|/deployments(/[^/]+)?)?$`)
	// azureChatPath matches a resource's paths that serve only chat completions.
	azureChatPath = lazyPattern(`/deployments/[^/]+$|^/models$`)

	datedVersion    = lazyPattern(`^\d{4}-`)
	entraSecretVars = []string{
		"AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD", "AZURE_PASSWORD", "IDENTITY_HEADER",
	}
)

// azure is a resource of Azure OpenAI or Microsoft Foundry. A model's name is its deployment's.
type azure struct {
	id, pkg string
	getenv  func(string) string
	// resource is its name, and endpoint its address without a path. Either may be empty.
	resource, endpoint string
	query              url.Values
	deploymentURLs     bool
	// entra is nil if requests carry a key.
	entra *credentials.Entra
}

func (r *reader) azure(p *provider, n *node) cloud {
	settings := r.object(n.get("settings"))
	a := &azure{id: p.id, pkg: p.pkg, getenv: r.getenv, query: url.Values{}}
	keyVars := providers.Builtins[providers.PackageAzure].KeyVars
	resourceVars := []string{"AZURE_RESOURCE_NAME", "AZURE_COGNITIVE_SERVICES_RESOURCE_NAME"}
	if p.id == "azure-cognitive-services" {
		keyVars = providers.Builtins[p.id].KeyVars
		resourceVars = resourceVars[1:]
	}
	switch name := settings.get("resourceName"); {
	case name != nil:
		a.resource = strings.TrimSpace(r.expand(name).text)
	case firstSet(r.getenv, resourceVars...) != "":
		a.resource = firstSet(r.getenv, resourceVars...)
	case p.id == providers.PackageAzure:
		a.endpoint = firstSet(r.getenv, "AZURE_OPENAI_ENDPOINT")
	}
	var version string
	r.text(settings.get("apiVersion"), &version)
	if version != "" {
		a.query.Set("api-version", version)
	}
	for _, param := range r.members(settings.get("queryParams")) {
		value := r.strictText(param)
		r.secrets.addHeader(param.key, value)
		a.query.Set(param.key, value)
	}
	r.boolean(settings.get("useDeploymentBasedUrls"), &a.deploymentURLs)
	signsIn := r.findKey(p, n, keyVars)
	if signsIn {
		a.entra = credentials.NewEntra()
	}
	return a
}

func (a *azure) route(t *template, name string, facts *catalog.Model) error {
	u, err := a.address(t.BaseURL)
	if err != nil {
		return err
	}
	// A gateway's address is taken as it is, while a resource has known paths.
	isResource := t.BaseURL == "" || azureHost().MatchString(u.Hostname())
	isChatPath := isResource && azureChatPath().MatchString(u.Path)
	t.prefersChat = t.prefersChat || isChatPath
	t.pkg = a.packageOf(t, facts)
	query := u.Query()
	maps.Copy(query, a.query)
	root := azureAPI().ReplaceAllString(u.Path, "")
	protocol := providers.Packages[t.pkg].Protocol
	switch {
	case protocol == model.Messages && (isResource || root != u.Path):
		u.Host = azureHost().ReplaceAllString(u.Host, "$1.services.ai.azure.$2")
		u.Path = root + "/anthropic/v1"
		query.Del("api-version")
	case isChatPath:
		query.Set("api-version", cmp.Or(query.Get("api-version"), deploymentsVersion))
	case protocol != model.Messages:
		if isResource {
			u.Path = root + "/openai"
		}
		a.addVersion(u, query, protocol, name, isResource)
	}
	u.RawQuery = query.Encode()
	t.BaseURL = u.String()
	// A gateway in front of Azure may take its key in a header of its own.
	hasOwnHeader := slices.ContainsFunc(slices.Collect(maps.Keys(t.Headers)), secret.IsCredential)
	if a.entra != nil && !hasOwnHeader {
		t.Credentials = a.entra
	}
	return nil
}

// packageOf returns the package that serves the model of t, and sets what follows from it.
func (a *azure) packageOf(t *template, facts *catalog.Model) string {
	pkg := providers.PackageFor(cmp.Or(t.pkg, a.pkg), t.known)
	if pkg != providers.PackageAzure && pkg != providers.PackageAzureResponses {
		return pkg
	}
	var route catalog.Route
	if facts != nil && pkg == providers.PackageAzure {
		route = facts.Route
	}
	// Other makers' models are routed to a package of their own, but the resource serves them too.
	switch routed := providers.PackageName(route.Package); {
	case routed == providers.PackageAnthropic:
		return providers.PackageAzureMessages
	case routed == providers.PackageCompatible:
		t.MaxTokensField = cmp.Or(t.MaxTokensField, providers.Packages[routed].MaxTokensField)
		return providers.PackageAzureChat
	case t.prefersChat, route.Shape == "completions":
		return providers.PackageAzureChat
	}
	return pkg
}

// address returns the user's address, or else the resource's, without an operation or a slash at its end.
func (a *azure) address(own string) (*url.URL, error) {
	address := cmp.Or(own, a.endpoint, "https://${AZURE_RESOURCE_NAME}.openai.azure.com")
	switch {
	case !strings.Contains(address, "${"):
	case a.resource == "":
		return nil, fmt.Errorf("provider %q has no address; set AZURE_RESOURCE_NAME in the host's environment, "+
			"or providers.%s.settings.resourceName or baseURL", a.id, a.id)
	case !hostLabel().MatchString(a.resource):
		return nil, fmt.Errorf("the resource name of provider %q must have only letters, digits and hyphens; "+
			"an address belongs in providers.%s.settings.baseURL", a.id, a.id)
	}
	address = fillPlaceholders(address, a.resource)
	if err := checkURL(address); err != nil {
		return nil, fmt.Errorf("AZURE_OPENAI_ENDPOINT %w", err) // The config's was checked when it was read.
	}
	u, err := url.Parse(address)
	if err == nil {
		u.Path = azureOperation().ReplaceAllString(u.Path, "")
	}
	return u, err
}

// addVersion extends the path of u for the version in query. The v1 API takes the deployment from the
// body. So do the dated ones for Responses, but for chat completions they have it in the path.
func (a *azure) addVersion(u *url.URL, query url.Values, protocol model.Protocol, name string, isResource bool) {
	isDated := datedVersion().MatchString(query.Get("api-version"))
	isRoot := strings.HasSuffix(u.Path, "/openai")
	switch {
	case a.deploymentURLs, isRoot && isDated && protocol == model.Chat:
		query.Set("api-version", cmp.Or(query.Get("api-version"), deploymentsVersion))
		u.RawPath = u.EscapedPath() + "/deployments/" + url.PathEscape(name)
		u.Path += "/deployments/" + name
	case isRoot && isResource && !isDated:
		u.Path += "/v1"
	}
}

func (a *azure) detected() bool { return a.resource != "" || a.endpoint != "" }

func (a *azure) secrets(s *secrets) {
	if a.entra != nil {
		s.addVars(a.getenv, entraSecretVars...)
		s.addFiles(a.getenv("AZURE_CLIENT_CERTIFICATE_PATH"), a.getenv("AZURE_FEDERATED_TOKEN_FILE"))
	}
}
