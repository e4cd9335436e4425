package tests

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestCloudsRunATurnFromTheirUsualVariables(t *testing.T) {
	t.Parallel()
	const key = "provider-key-0123456789"
	for _, tc := range []struct{ model, keyVar, urlVar, header string }{
		{"amazon-bedrock/us.anthropic.claude-sonnet-4-6#high", "AWS_BEARER_TOKEN_BEDROCK", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "Authorization"},
		{"azure/gpt-5#high", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", "Api-Key"},
		{"mistral/mistral-medium-latest#high", "MISTRAL_API_KEY", "", "Authorization"},
		{"vercel/anthropic/claude-sonnet-4.6#high", "VERCEL_OIDC_TOKEN", "", "Authorization"},
	} {
		provider, _, _ := strings.Cut(tc.model, "/")
		t.Run(provider, func(t *testing.T) {
			site := newSite(t)
			site.Env[tc.keyVar], site.Env["AWS_EC2_METADATA_DISABLED"] = key, "true"
			site.Config = rig.Object{"model": tc.model, "shell": "/bin/sh"}
			if tc.urlVar != "" {
				site.Env[tc.urlVar] = strings.TrimSuffix(site.Model.URL, "/v1")
			} else {
				site.Config["providers"] = rig.Object{provider: rig.Object{"settings": rig.Object{"baseURL": site.Model.URL}}}
			}
			site.Write("key", key)
			site.Model.Expect(rig.Shell("cat key; echo \" $"+tc.keyVar+".\""), rig.Refuse("bad key "+key))
			run := site.Troupe("run", "Go.").Exits(1)
			rig.Contains(t, run.Stderr(), "bad key [redacted]")
			last := site.Model.Await(2)
			rig.Contains(t, last.Results()[0], "[redacted] .")
			rig.Contains(t, last.Header.Get(tc.header), key)
			rig.Contains(t, string(last.Body), `effort":"high"`)
		})
	}
}

func TestAWSKeysReachCommandsUntilBedrockUsesThem(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("each node hides the keys when it first uses them")
	const secret, token = "aws-secret-0123456789", "aws-token-0123456789"
	maps.Copy(site.Env, map[string]string{
		"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": secret, "AWS_SESSION_TOKEN": token, "AWS_REGION": "eu-west-1",
		"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": site.Model.URL, "AWS_EC2_METADATA_DISABLED": "true",
	})
	site.Write("key", secret)
	show := rig.Shell(`cat key; echo " $AWS_REGION $AWS_ACCESS_KEY_ID $AWS_SECRET_ACCESS_KEY $AWS_SESSION_TOKEN."`)
	site.Model.Expect(show, scripted.Say("Done."), show, rig.Refuse("bad token "+token))
	site.Serve()

	site.Troupe("run", "Go.").Exits(0)
	rig.Contains(t, site.Model.Await(2).Results()[0], fmt.Sprintf("%s eu-west-1 id %[1]s %s.", secret, token))

	run := site.Troupe("run", "--model", "amazon-bedrock/eu.amazon.nova-pro-v1:0", "Go.").Exits(1)
	rig.Contains(t, run.Stderr(), "bad token [redacted]")
	signed := site.Model.Await(4)
	rig.Contains(t, signed.Results()[0], "[redacted] eu-west-1   .")
	rig.Contains(t, signed.Header.Get("Authorization"), "Credential=id/", "/eu-west-1/bedrock/aws4_request")
}
