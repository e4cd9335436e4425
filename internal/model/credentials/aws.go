package credentials

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go/logging"
)

// DefaultAWSRegion is used where nothing names another.
const DefaultAWSRegion = "us-east-1"

const (
	// awsChainTimeout bounds a search for keys, which outlives the request that began it.
	awsChainTimeout = time.Minute
	// awsMargin is how long before they expire keys are replaced.
	awsMargin = time.Minute
	// awsFileKeysAge is how long keys from a file are kept. Sign-in tools replace them
	// there, and record no expiry.
	awsFileKeysAge = 10 * time.Second

	awsHelp = "set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
		"or AWS_PROFILE after `aws sso login`"
)

// AWSKeys are the access keys of an AWS identity. Token is set for temporary ones.
type AWSKeys struct{ ID, Secret, Token string }

// AWS is an identity that signs requests with Signature Version 4.
type AWS struct {
	keys   *aws.CredentialsCache
	signer *v4.Signer
}

// NewAWS returns the identity that has keys or, if they are zero, the one that the SDK's default
// chain finds for profile. An empty profile means AWS_PROFILE's. The chain asks for tokens in
// region, unless it is empty.
func NewAWS(keys AWSKeys, profile, region string) *AWS {
	find := func(ctx context.Context) (aws.Credentials, error) {
		if keys != (AWSKeys{}) {
			return aws.Credentials{AccessKeyID: keys.ID, SecretAccessKey: keys.Secret, SessionToken: keys.Token}, nil
		}
		return searchAWSChain(ctx, profile, region)
	}
	margin := func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = awsMargin }
	return &AWS{keys: aws.NewCredentialsCache(aws.CredentialsProviderFunc(find), margin), signer: v4.NewSigner()}
}

// searchAWSChain reads the SDK's config anew each time, so that a new sign-in needs no restart.
func searchAWSChain(ctx context.Context, profile, region string) (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(ctx, awsChainTimeout)
	defer cancel()
	cfg, err := config.LoadDefaultConfig(ctx, config.WithSharedConfigProfile(profile),
		config.WithRegion(region), config.WithDefaultRegion(DefaultAWSRegion), config.WithLogger(logging.Nop{}))
	if err != nil {
		return aws.Credentials{}, err
	}
	keys, err := cfg.Credentials.Retrieve(ctx)
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		// The SDK's error quotes the program's output, keys and all.
		return keys, errors.New("the profile's credential_process failed, or printed no valid credentials")
	}
	if err == nil && strings.HasPrefix(keys.Source, "SharedConfigCredentials") {
		keys.CanExpire = true
		keys.Expires = time.Now().Add(awsMargin + awsFileKeysAge)
	}
	// Variables from a file with CRLF line ends keep the CR.
	keys.AccessKeyID = strings.TrimSpace(keys.AccessKeyID)
	keys.SecretAccessKey = strings.TrimSpace(keys.SecretAccessKey)
	keys.SessionToken = strings.TrimSpace(keys.SessionToken)
	return keys, err
}

// AWSProfile returns what the shared files hold for a profile, or zeros. An empty name means
// AWS_PROFILE's. It reads only those files.
func AWSProfile(name string) (region string, keys AWSKeys) {
	env, _ := config.NewEnvConfig() // A variable that is not valid is reported by the first request.
	name = cmp.Or(name, env.SharedConfigProfile, config.DefaultSharedConfigProfile)
	profile, _ := config.LoadSharedConfigProfile(context.Background(), name, func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles = []string{cmp.Or(env.SharedConfigFile, config.DefaultSharedConfigFilename())}
		o.CredentialsFiles = []string{cmp.Or(env.SharedCredentialsFile, config.DefaultSharedCredentialsFilename())}
	})
	found := profile.Credentials
	return profile.Region, AWSKeys{found.AccessKeyID, found.SecretAccessKey, found.SessionToken}
}

// AWSSigner signs the requests for one service in one region.
type AWSSigner struct {
	Identity        *AWS
	Service, Region string
}

// Authorize signs req, body and all.
func (s AWSSigner) Authorize(ctx context.Context, req *http.Request) ([]string, error) {
	keys, err := s.Identity.keys.Retrieve(ctx)
	if err != nil {
		return nil, awsFailure(err)
	}
	body, err := req.GetBody()
	if err != nil {
		return nil, err
	}
	defer body.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, body); err != nil {
		return nil, err
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	err = s.Identity.signer.SignHTTP(ctx, keys, req, sum, s.Service, s.Region, time.Now())
	return []string{keys.SecretAccessKey, keys.SessionToken}, err
}

// Forget drops the keys, and returns how to sign in.
func (s AWSSigner) Forget() string {
	s.Identity.keys.Invalidate()
	return awsHelp
}

func awsFailure(err error) error {
	if strings.Contains(err.Error(), "no EC2 IMDS role found") {
		// The chain ends at the metadata server. That it cannot be reached is no passing fault:
		// most machines have none.
		return errors.New("found no AWS credentials; " + awsHelp)
	}
	return fmt.Errorf("%w; %s", err, awsHelp)
}
