package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/config/catalog"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/credentials"
	"github.com/troupe/troupe/internal/model/providers"
)

var (
	// awsIdentityVars each point the SDK's default chain at an identity.
	awsIdentityVars = []string{
		"AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI",
	}
	awsSecretVars = []string{
		"AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN",
	}
)

// bedrock is Amazon Bedrock, with its own protocol and, as Mantle, those of OpenAI and Anthropic.
type bedrock struct {
	pkg    string
	getenv func(string) string
	// profile reads the shared files, once they are needed.
	profile func() (region string, keys credentials.AWSKeys)
	// identity is nil if requests carry a key. usesChain says that the config holds no access keys for it.
	identity  *credentials.AWS
	usesChain bool
}

func (r *reader) bedrock(p *provider, n *node) cloud {
	settings := r.object(n.get("settings"))
	var profile, auth string
	r.text(settings.get("profile"), &profile)
	r.choice(settings.get("auth"), &auth, "bearer", "sigv4")
	holder := cmp.Or(r.object(settings.get("credentials")), settings)
	r.text(holder.get("region"), &p.base.region)
	keys := r.awsKeys(p, holder)

	b := &bedrock{pkg: p.pkg, getenv: r.getenv, usesChain: keys == credentials.AWSKeys{}}
	b.profile = sync.OnceValues(func() (string, credentials.AWSKeys) { return credentials.AWSProfile(profile) })
	keyVars := providers.Builtins[providers.PackageBedrock].KeyVars
	signsIn := r.findKey(p, n, keyVars)
	switch {
	case auth == "bearer" && signsIn:
		p.noKey = missingKey(p.id, keyVars)
	case auth == "sigv4", signsIn:
		p.base.APIKey = ""
		p.noKey = nil
		b.identity = credentials.NewAWS(keys, profile, p.base.region)
	}
	return b
}

// awsKeys reads the access keys in n. If they are incomplete p cannot be used, since the
// default chain might find another account.
func (r *reader) awsKeys(p *provider, n *node) (keys credentials.AWSKeys) {
	read := func(key string, isSecret bool) string {
		v := r.expand(n.get(key))
		if isSecret {
			r.secrets.addVars(r.getenv, v.vars...)
			r.secrets.add(v.text)
		}
		return strings.TrimSpace(v.text)
	}
	keys.ID = read("accessKeyId", false)
	keys.Secret = read("secretAccessKey", true)
	keys.Token = read("sessionToken", true)
	isGiven := n.peek("accessKeyId") != nil || n.peek("secretAccessKey") != nil
	if isGiven && (keys.ID == "" || keys.Secret == "") {
		p.problem = errors.New(n.sprintf("needs a value for both accessKeyId and secretAccessKey"))
	}
	return keys
}

func (b *bedrock) route(t *template, name string, facts *catalog.Model) error {
	region := b.region(t, name)
	if !hostLabel().MatchString(region) {
		return fmt.Errorf("%.40q is not an AWS region, such as %s", region, credentials.DefaultAWSRegion)
	}
	if t.pkg == "" && facts != nil && strings.HasPrefix(providers.PackageName(facts.Route.Package), providers.PackageMantle) {
		t.pkg = packageOf(facts.Route)
	}
	t.pkg = providers.PackageFor(cmp.Or(t.pkg, b.pkg), t.known)

	service, address := "bedrock", "https://bedrock-runtime."+region+".amazonaws.com"
	if strings.HasPrefix(t.pkg, providers.PackageMantle) {
		path := "/v1"
		if providers.Packages[t.pkg].Protocol == model.Messages {
			path = "/anthropic/v1"
		}
		service, address = "bedrock-mantle", "https://bedrock-mantle."+region+".api.aws"+cmp.Or(catalogPath(facts), path)
	} else {
		address = cmp.Or(firstSet(b.getenv, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"), address)
		t.InferenceProfile = inferenceProfile(name, region)
	}
	t.BaseURL = cmp.Or(fillPlaceholders(t.BaseURL, region), address)
	if b.identity != nil {
		t.Credentials = credentials.AWSSigner{Identity: b.identity, Service: service, Region: region}
	}
	if facts == nil && t.MaxOutput == 0 && providers.ClaudeVersion(t.known) >= 307 {
		t.MaxOutput = model.DefaultMaxOutput // Bedrock's own default would cut long calls short.
	}
	return nil
}

// region returns where the model name is called. An ARN is known only in the region that it names.
func (b *bedrock) region(t *template, name string) string {
	if arn := strings.SplitN(name, ":", 5); len(arn) == 5 && arn[0] == "arn" && arn[3] != "" {
		return arn[3]
	}
	if region := cmp.Or(t.region, firstSet(b.getenv, "AWS_REGION", "AWS_DEFAULT_REGION")); region != "" {
		return region
	}
	region, _ := b.profile()
	return cmp.Or(region, credentials.DefaultAWSRegion)
}

func (b *bedrock) detected() bool {
	return b.identity != nil && firstSet(b.getenv, awsIdentityVars...) != ""
}

func (b *bedrock) secrets(s *secrets) {
	if b.identity == nil || !b.usesChain {
		return
	}
	_, keys := b.profile()
	s.addAWSChain(b.getenv, keys)
}

// addAWSChain adds what AWS's default chain may sign in with. keys are those of the shared files.
func (s *secrets) addAWSChain(getenv func(string) string, keys credentials.AWSKeys) {
	s.addVars(getenv, awsSecretVars...)
	// A key's id is no secret. But without its key it would keep AWS's tools from trying a profile.
	s.vars = append(s.vars, "AWS_ACCESS_KEY_ID")
	s.add(keys.Secret)
	s.add(keys.Token)
	s.addFiles(
		cmp.Or(getenv("AWS_SHARED_CREDENTIALS_FILE"), inHome(getenv, ".aws/credentials")),
		cmp.Or(getenv("AWS_CONFIG_FILE"), inHome(getenv, ".aws/config")), // It may hold keys too.
		inHome(getenv, ".aws/sso/cache"),
		getenv("AWS_WEB_IDENTITY_TOKEN_FILE"),
		getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
	)
}

// geographies maps the start of a region's name to the prefix of the inference profiles
// that keep requests in its part of the world. The first that matches counts.
var geographies = [][2]string{
	{"us-gov-", "us-gov."}, {"us-", "us."}, {"eu-", "eu."}, {"ca-", "ca."},
	{"ap-northeast-1", "jp."}, {"ap-northeast-3", "jp."}, {"ap-southeast-2", "au."}, {"ap-southeast-4", "au."},
	{"ap-", "apac."},
}

// profilePrefix matches what an inference profile, or an ARN, has before a model's bare id.
var profilePrefix = lazyPattern(`^(arn:[^/]*/)?((global|us-gov|apac|[a-z]{2})\.)?`)

// inferenceProfile returns the profile for a model's bare id, or "" for any other name.
func inferenceProfile(name, region string) string {
	for _, geography := range geographies {
		if strings.HasPrefix(region, geography[0]) && profilePrefix().FindString(name) == "" {
			return geography[1] + name
		}
	}
	return ""
}
