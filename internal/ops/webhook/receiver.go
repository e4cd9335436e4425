package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// requestTimeout bounds a request and its response together.
	requestTimeout = 15 * time.Second
	// maxAnswerBytes bounds what is read of a response's header, and of its body.
	maxAnswerBytes = 64 << 10
	minKeyBytes    = 24
)

// Receiver is where notices go.
type Receiver struct {
	url  string
	key  []byte
	http *http.Client
}

// NewReceiver checks a URL, and a secret in the form of Standard Webhooks. No error
// quotes either, since a URL may be a secret too.
func NewReceiver(address, secret string) (*Receiver, error) {
	if !isHTTPURL(address) {
		return nil, errors.New("the webhook's URL must begin with https:// or http://, and name a host")
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(secret), "whsec_"))
	if err != nil || len(key) < minKeyBytes {
		return nil, fmt.Errorf("TROUPE_WEBHOOK_SECRET must be whsec_ and at least %d bytes in base64, "+
			"such as whsec_$(openssl rand -base64 32)", minKeyBytes)
	}
	return &Receiver{url: address, key: key, http: &http.Client{
		Timeout: requestTimeout,
		Transport: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			MaxIdleConnsPerHost:    maxSending,
			IdleConnTimeout:        time.Minute,
			MaxResponseHeaderBytes: maxAnswerBytes,
		},
		// A receiver must not be able to send the host anywhere else.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func isHTTPURL(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	}
	return u.Scheme == "http" || u.Scheme == "https"
}

// post makes one attempt. Its error holds nothing of the URL's path or query, and
// nothing of an answer but its status.
func (r *Receiver) post(ctx context.Context, n *notice) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(n.Body))
	if err != nil {
		return errors.Unwrap(err)
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header = http.Header{
		"Content-Type":      {"application/json"},
		"User-Agent":        {"troupe"},
		"Webhook-Id":        {n.ID},
		"Webhook-Timestamp": {now},
		"Webhook-Signature": {r.sign(n.ID, now, n.Body)},
	}
	response, err := r.http.Do(request)
	if err != nil {
		return fmt.Errorf("no answer: %.200s", errors.Unwrap(err).Error())
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxAnswerBytes) // Reading to the end keeps the connection.
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %d", response.StatusCode)
	}
	return nil
}

func (r *Receiver) sign(id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, r.key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
