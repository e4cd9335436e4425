package credentials

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

const (
	// entraMargin is how long before it expires a token is replaced.
	entraMargin = 2 * time.Minute

	entraHelp = "run `az login`, or set AZURE_API_KEY"
)

// Entra authorizes requests with tokens of Microsoft Entra ID, from the SDK's default chain.
type Entra struct {
	// turn is held while a token is fetched. Unlike a mutex, a request can stop waiting for it.
	turn  chan struct{}
	chain azcore.TokenCredential
	// tokens holds one for each scope. The SDK keeps none that it got from the Azure CLI.
	tokens map[string]azcore.AccessToken
	// stale says that the chain and the tokens must not be used again.
	stale atomic.Bool
}

// NewEntra returns credentials that look for an identity at the first request.
func NewEntra() *Entra {
	return &Entra{turn: make(chan struct{}, 1), tokens: map[string]azcore.AccessToken{}}
}

// Authorize gives req a token for the service at its address.
func (c *Entra) Authorize(ctx context.Context, req *http.Request) ([]string, error) {
	token, err := c.token(ctx, entraScope(req.URL))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", entraHelp, err) // The chain's error may be too long to show whole.
	}
	req.Header.Set("Authorization", "Bearer "+token)
	return []string{token}, nil
}

// Forget drops the tokens, and returns how to sign in.
func (c *Entra) Forget() string {
	c.stale.Store(true)
	return entraHelp
}

func (c *Entra) token(ctx context.Context, scope string) (string, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	stale := c.stale.Swap(false)
	if stale {
		c.chain = nil
		clear(c.tokens)
	}
	if token := c.tokens[scope]; time.Until(token.ExpiresOn) > entraMargin {
		return token.Token, nil
	}
	if c.chain == nil {
		chain, err := azidentity.NewDefaultAzureCredential(nil)
		if err != nil {
			return "", err
		}
		c.chain = chain
	}
	token, err := c.chain.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
	if err != nil {
		return "", err
	}
	c.tokens[scope] = token
	return token.Token, nil
}

// entraScope returns the audience that the service at u takes tokens for.
func entraScope(u *url.URL) string {
	switch {
	case strings.HasSuffix(u.Hostname(), ".azure.us"):
		return "https://cognitiveservices.azure.us/.default"
	case strings.HasSuffix(u.Hostname(), ".azure.cn"):
		return "https://cognitiveservices.azure.cn/.default"
	case strings.HasSuffix(u.Path, "/messages"), strings.HasPrefix(u.Path, "/api/projects/"):
		return "https://ai.azure.com/.default" // Foundry
	}
	return "https://cognitiveservices.azure.com/.default"
}
