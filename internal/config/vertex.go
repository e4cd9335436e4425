package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/credentials"
	"github.com/troupe/troupe/internal/model/providers"
)

const (
	googleFileVar = "GOOGLE_APPLICATION_CREDENTIALS"

	// These stand for the host, the project and the location in an address.
	vertexHost     = "${GOOGLE_VERTEX_ENDPOINT}"
	vertexProject  = "${GOOGLE_VERTEX_PROJECT}"
	vertexLocation = "${GOOGLE_VERTEX_LOCATION}"

	vertexParent = "/projects/" + vertexProject + "/locations/" + vertexLocation
	// expressPath is where a key is enough, and no project is needed.
	expressPath = "/v1/publishers/google"
)

var (
	vertexProjectVars  = []string{"GOOGLE_VERTEX_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCP_PROJECT", "GCLOUD_PROJECT"}
	vertexLocationVars = []string{"GOOGLE_VERTEX_LOCATION", "GOOGLE_CLOUD_LOCATION", "VERTEX_LOCATION"}

	// vertexPaths holds where each package is served.
	vertexPaths = map[string]string{
		providers.PackageVertex:          "/v1beta1" + vertexParent + "/publishers/google",
		providers.PackageVertexChat:      "/v1" + vertexParent + "/endpoints/openapi",
		providers.PackageVertexMessages:  "/v1" + vertexParent + "/publishers/anthropic/models",
		providers.PackageVertexMistral:   "/v1" + vertexParent + "/publishers/mistralai/models",
		providers.PackageVertexResponses: "/v1" + vertexParent + "/endpoints/openapi",
	}
	// vertexForms maps a protocol to Vertex AI's package for it.
	vertexForms = map[model.Protocol]string{
		model.Chat:      providers.PackageVertexChat,
		model.Gemini:    providers.PackageVertex,
		model.Messages:  providers.PackageVertexMessages,
		model.Responses: providers.PackageVertexResponses,
	}
)

// vertex is Google's Vertex AI, which serves Gemini and other makers' models.
type vertex struct {
	id, pkg string
	getenv  func(string) string
	// project and keyFile are empty unless the config sets them.
	project, keyFile string
	identity         *credentials.Google
}

func (r *reader) vertex(p *provider, n *node) cloud {
	settings := r.object(n.get("settings"))
	auth := r.object(settings.get("googleAuthOptions"))
	// What the config names must not be replaced by a default: that might be another account or continent.
	required := func(n *node) string {
		text := strings.TrimSpace(r.expand(n).text)
		if n != nil && text == "" {
			p.problem = errors.New(n.sprintf("is empty, or refers to a variable that is not set"))
		}
		return text
	}
	v := &vertex{id: p.id, pkg: p.pkg, getenv: r.getenv}
	v.identity = &credentials.Google{File: v.file}
	v.project = required(settings.get("project"))
	v.keyFile = required(cmp.Or(auth.get("keyFilename"), auth.get("keyFile")))
	if key := auth.get("credentials"); key != nil {
		r.secrets.addFields(r.value(key))
		p.problem = errors.New(key.sprintf("not supported; save the key as a file, and give its path as keyFilename"))
	}
	location := required(settings.get("location"))
	token := required(settings.get("accessToken"))
	if token != "" {
		r.secrets.addVars(r.getenv, r.expand(settings.get("accessToken")).vars...)
		r.secrets.add(token)
		p.base = variant{headers: map[string]string{"Authorization": "Bearer " + token}}.over(p.base)
	}

	keyVars := providers.Builtins[providers.PackageVertex].KeyVars
	if v.project+v.keyFile+location+token != "" {
		keyVars = nil // As in Google's SDKs, the config's choice of an account wins over a key in the environment.
	}
	r.findKey(p, n, keyVars)
	return v
}

func (v *vertex) route(t *template, name string, facts *catalog.Model) error {
	t.pkg = v.packageOf(t, name, facts)
	if t.pkg != providers.PackageVertex {
		t.body = maps.Clone(t.body)
		for _, field := range providers.Packages[providers.PackageVertex].Settings {
			delete(t.body, field) // The provider's settings for Gemini would fail other makers' requests.
		}
		if t.BaseURL == "" {
			t.APIKey = "" // Vertex AI takes a key only for Gemini, but a gateway may take one for all.
		}
	}
	signsIn := t.APIKey == "" && t.Headers["Authorization"] == ""
	if signsIn {
		t.Credentials = v.identity
	}

	path := vertexPaths[t.pkg]
	switch {
	case t.APIKey != "" && (v.project == "" || t.region == ""):
		path = expressPath
	case strings.HasPrefix(name, "endpoints/"): // A tuned model has no publisher.
		path = strings.TrimSuffix(path, "/publishers/google")
	}
	origin := cmp.Or(strings.TrimRight(firstSet(v.getenv, "GOOGLE_VERTEX_BASE_URL"), "/"), "https://"+vertexHost)
	location := cmp.Or(t.region, firstSet(v.getenv, vertexLocationVars...), "global")
	if path == expressPath {
		location = cmp.Or(t.region, "global")
	}
	var err error
	t.BaseURL, err = v.fill(cmp.Or(t.BaseURL, origin+path), location)
	return err
}

// packageOf returns the package of Vertex AI that serves the model name.
func (v *vertex) packageOf(t *template, name string, facts *catalog.Model) string {
	pkg := cmp.Or(t.pkg, v.pkg)
	if pkg == providers.PackageVertex && facts != nil && facts.Route.Package != "" {
		pkg = packageOf(facts.Route)
	}
	hasPublisher := strings.Contains(name, "/") && !strings.HasPrefix(name, "endpoints/")
	switch {
	case pkg == providers.PackageVertex && hasPublisher:
		return providers.PackageVertexChat
	case pkg == providers.PackageMistral:
		return providers.PackageVertexMistral
	case vertexPaths[pkg] != "":
		return providers.PackageFor(pkg, t.known)
	}
	return cmp.Or(vertexForms[providers.Packages[pkg].Protocol], pkg)
}

// fill replaces the placeholders in address.
func (v *vertex) fill(address, location string) (string, error) {
	if !hostLabel().MatchString(location) {
		return "", fmt.Errorf("%.40q is not a location of Vertex AI, such as global, eu or us-east5", location)
	}
	host := location + "-aiplatform.googleapis.com"
	switch location {
	case "global":
		host = "aiplatform.googleapis.com"
	case "us", "eu":
		host = "aiplatform." + location + ".rep.googleapis.com"
	}
	var project string
	if strings.Contains(address, vertexProject) {
		project = cmp.Or(v.project, firstSet(v.getenv, vertexProjectVars...), credentials.GoogleProject(v.file()))
		if project == "" {
			return "", fmt.Errorf("provider %q has no project; set GOOGLE_CLOUD_PROJECT in the host's environment, "+
				"or providers.%s.settings.project", v.id, v.id)
		}
	}
	replacer := strings.NewReplacer(vertexHost, host, vertexProject, url.PathEscape(project), vertexLocation, location)
	return replacer.Replace(address), nil
}

// file returns the path of the credentials, or "" if there is no file.
func (v *vertex) file() string {
	if path := cmp.Or(v.keyFile, firstSet(v.getenv, googleFileVar)); path != "" {
		return path
	}
	folder := cmp.Or(v.getenv("CLOUDSDK_CONFIG"), filepath.Join(v.getenv("HOME"), ".config", "gcloud"))
	path := filepath.Join(folder, "application_default_credentials.json")
	if _, err := os.Stat(path); err != nil || !filepath.IsAbs(path) {
		return ""
	}
	return path
}

// detected wants more than a project, which many machines set for other programs.
func (v *vertex) detected() bool {
	if v.id != providers.PackageVertex {
		return false // Its models would be listed twice.
	}
	chosen, _ := strconv.ParseBool(v.getenv("GOOGLE_GENAI_USE_VERTEXAI"))
	if chosen || firstSet(v.getenv, "GOOGLE_VERTEX_PROJECT", googleFileVar) != "" {
		return true
	}
	return firstSet(v.getenv, vertexProjectVars...) != "" && v.file() != ""
}

func (v *vertex) secrets(s *secrets) {
	s.vars = append(s.vars, googleFileVar) // Its value is only a path, which output may show.
	s.values = append(s.values, credentials.GoogleSecrets(v.file())...)
	if file := v.file(); !strings.Contains(file, "{") { // Otherwise it is a key, given for its path.
		s.addFiles(file)
	}
}
