package config

import (
	"slices"
	"testing"
)

func withStore(members string) string { return `{"workspaces": {"store": {` + members + `}}}` }

func TestABucketsAddress(t *testing.T) {
	const keys = `, "access_key_id": "id", "secret_access_key": "{env:MINE}"`
	for members, want := range map[string]string{
		`"bucket": "b"`: "https://b.s3.us-east-1.amazonaws.com/",
		`"bucket": "a.b", "region": "eu-west-1", "prefix": "/x//y"`: "https://s3.eu-west-1.amazonaws.com/a.b/x/y/",
		`"bucket": "b", "endpoint": "http://127.0.0.1:8333/"`:       "http://127.0.0.1:8333/b/",
	} {
		c := load(t, source(t, withStore(members+keys), env{"MINE": "the key\r\n"}))
		equal(t, c.Workspaces.Store.URL, want)
		names, values := c.Secrets()
		equal(t, slices.Contains(names, "MINE") && slices.Contains(values, "the key"), true)
	}
}

func TestABucketWithoutKeysMakesThoseOfAWSSecret(t *testing.T) {
	names, values := load(t, source(t, withStore(`"bucket": "b"`), env{"AWS_SECRET_ACCESS_KEY": "the key"})).Secrets()
	equal(t, slices.Contains(names, "AWS_SECRET_ACCESS_KEY") && slices.Contains(values, "the key"), true)
}

func TestABadBucketIsRefused(t *testing.T) {
	for members, want := range map[string]string{
		``:                                    `needs the name of a "bucket"`,
		`"bucket": "s3://b"`:                  "without s3://",
		`"bucket": "b", "prefix": "../other"`: "may hold only",
		`"bucket": "b", "region": "x/y"`:      "is not a region",
		`"bucket": "b", "endpoint": "minio"`:  "must be a URL",
		`"bucket": "b", "endpoint": "https://me:key@minio"`:                       "no password",
		`"bucket": "b", "access_key_id": "id"`:                                    "both",
		`"bucket": "b", "access_key_id": "id", "secret_access_key": "{env:NONE}"`: `"NONE" is not set`,
	} {
		_, err := Load(source(t, withStore(members), nil))
		wantError(t, err, want)
	}
}
