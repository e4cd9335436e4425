package config

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/troupe/troupe/internal/model/credentials"
)

// plainSegment matches what needs no escaping in a URL's path, and is neither "." nor "..".
var plainSegment = lazyPattern(`^[\w-][\w.-]*$`)

// Bucket is a place in an S3-compatible store.
type Bucket struct {
	// URL is what comes before an object's name in its address.
	URL    string
	Signer credentials.AWSSigner
}

// bucket reads workspaces.store. It returns nil if that is not set.
func (r *reader) bucket(n *node) *Bucket {
	if n == nil {
		return nil
	}
	name := r.setting(n.get("bucket"))
	if !plainSegment().MatchString(name) {
		r.fail(cmp.Or(n.get("bucket"), n), `needs the name of a "bucket", without s3:// or a path`)
	}
	region := cmp.Or(r.setting(n.get("region")), r.getenv("AWS_REGION"), credentials.DefaultAWSRegion)
	if !hostLabel().MatchString(region) {
		r.fail(cmp.Or(n.get("region"), n), "%.40q is not a region", region)
	}
	prefix := strings.FieldsFunc(r.setting(n.get("prefix")), func(c rune) bool { return c == '/' })
	for _, segment := range prefix {
		if !plainSegment().MatchString(segment) {
			r.fail(n.get("prefix"), "may hold only letters, digits, and . _ - /")
		}
	}
	address := r.bucketURL(n.get("endpoint"), name, region) + strings.Join(append(prefix, ""), "/")
	identity := credentials.NewAWS(r.bucketKeys(n), "", region)
	return &Bucket{URL: address, Signer: credentials.AWSSigner{Identity: identity, Service: "s3", Region: region}}
}

// setting reads a string that must be whole, and is "" if it is not set.
func (r *reader) setting(n *node) string { return strings.TrimSpace(r.strictText(n)) }

func (r *reader) bucketURL(endpoint *node, name, region string) string {
	switch {
	case endpoint != nil:
		address := strings.TrimRight(r.setting(endpoint), "/")
		if err := checkURL(address); err != nil {
			r.fail(endpoint, "%v", err)
		} else if u, _ := url.Parse(address); u.User != nil || strings.ContainsAny(address, "?#") {
			r.fail(endpoint, "must hold no password and no query")
		}
		return address + "/" + name + "/"
	case strings.Contains(name, "."): // Amazon's certificate does not cover such a host.
		return fmt.Sprintf("https://s3.%s.amazonaws.com/%s/", region, name)
	}
	return fmt.Sprintf("https://%s.s3.%s.amazonaws.com/", name, region)
}

// bucketKeys reads the access keys. Without any, those of AWS's default chain become secrets.
func (r *reader) bucketKeys(n *node) credentials.AWSKeys {
	secret := func(key string) string {
		value := r.setting(n.get(key))
		r.secrets.addVars(r.getenv, r.expand(n.get(key)).vars...)
		r.secrets.add(value)
		return value
	}
	keys := credentials.AWSKeys{
		ID:     r.setting(n.get("access_key_id")),
		Secret: secret("secret_access_key"),
		Token:  secret("session_token"),
	}
	isGiven := n.peek("access_key_id") != nil || n.peek("secret_access_key") != nil || keys.Token != ""
	if !isGiven {
		_, inFile := credentials.AWSProfile("")
		r.secrets.addAWSChain(r.getenv, inFile)
	} else if keys.ID == "" || keys.Secret == "" {
		r.fail(n, "needs a value for both access_key_id and secret_access_key")
	}
	return keys
}
