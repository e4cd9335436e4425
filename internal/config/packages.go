package config

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/troupe/troupe/internal/model"
)

const (
	packageScope       = "@opencode/ai/providers/"
	unsupportedPackage = "Troupe speaks chat completions (the package " + model.PackageCompatible +
		"), OpenAI's Responses (" + model.PackageOpenAI + "), Anthropic's Messages (" + model.PackageAnthropic +
		"), Gemini's generateContent (" + model.PackageGoogle + ") and Bedrock's Converse (" + model.PackageBedrock + ")"
)

var packageAliases = map[string]string{
	"gateway":                 model.PackageVercel,
	"amazon-bedrock-mantle":   model.PackageMantle,
	"google-vertex/anthropic": model.PackageVertexMessages,
	"google-vertex/gemini":    model.PackageVertex,
	"google-vertex/maas":      model.PackageVertexChat,
	"google-vertex-chat":      model.PackageVertexChat,
	"google-vertex-messages":  model.PackageVertexMessages,
	"google-vertex-mistral":   model.PackageVertexMistral,
	"google-vertex-responses": model.PackageVertexResponses,
}

// packageName reduces the spellings of a package to its key in model.Packages.
func packageName(s string) string {
	s = strings.TrimPrefix(s, "aisdk:")
	if i := strings.LastIndexByte(s, '@'); i > 0 {
		s = s[:i] // Drop the version.
	}
	for _, scope := range []string{packageScope, "@opencode-ai/ai/providers/", "@ai-sdk/", "@"} {
		s = strings.TrimPrefix(s, scope)
	}
	s = cmp.Or(packageAliases[s], s)
	if _, known := model.Packages[s]; known {
		return s
	}
	return strings.TrimSuffix(strings.TrimSuffix(s, "/chat"), "/ai-sdk-provider")
}

// checkURL checks a base URL without quoting it, as it may hold a password.
func checkURL(s string) error {
	u, err := url.Parse(s)
	if err != nil || !isHTTP(u) || u.Hostname() == "" {
		return errors.New("must be a URL that starts with http:// or https://")
	}
	return nil
}

func isHTTP(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }
