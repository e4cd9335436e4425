// Package s3 puts, gets and deletes whole objects in a bucket of an S3-compatible store.
//
// It guarantees that every call ends in bounded time, that passing faults are retried, that a
// request goes only to the bucket's own address, and that no error quotes the server's text,
// which may repeat credentials. It uses the signer that the host has for Bedrock, since S3's
// libraries do work at every start of the program.
package s3

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/backoff"
)

const (
	maxAttempts = 4
	// attemptTimeout bounds one request, with its body of a few MiB.
	attemptTimeout = time.Minute
	// maxErrorBytes is how much of a refusal is read.
	maxErrorBytes = 16 << 10
)

var retryDelay = backoff.Policy{Min: 200 * time.Millisecond, Max: 2 * time.Second, Jitter: 0.5}

// Signer signs a request with Signature Version 4.
type Signer interface {
	Authorize(context.Context, *http.Request) (secrets []string, err error)
}

// Bucket is a place for objects. It is safe for concurrent use.
type Bucket struct {
	// URL is what comes before an object's name in its address. Neither may need escaping.
	URL    string
	Signer Signer
}

// Put stores an object. The server checks it against its signed checksum.
func (b *Bucket) Put(ctx context.Context, name string, data []byte) error {
	return b.do(ctx, http.MethodPut, name, data, nil)
}

// Get fills data from an object. One that is missing or shorter gives [fs.ErrNotExist].
func (b *Bucket) Get(ctx context.Context, name string, data []byte) error {
	return b.do(ctx, http.MethodGet, name, nil, data)
}

// Delete removes an object, if there is one.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	if err := b.do(ctx, http.MethodDelete, name, nil, nil); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (b *Bucket) do(ctx context.Context, method, name string, body, reply []byte) error {
	for attempt := 1; ; attempt++ {
		retry, err := b.try(ctx, method, name, body, reply)
		switch {
		case err == nil || errors.Is(err, fs.ErrNotExist):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case !retry || attempt == maxAttempts:
			// Only the text is kept, so that no caller takes a timeout here for its own.
			return fmt.Errorf("%w: the bucket of workspaces.store: %s", session.ErrUnavailable, err.Error())
		}
		retryDelay.Sleep(ctx, attempt)
	}
}

func (b *Bucket) try(ctx context.Context, method, name string, body, reply []byte) (retry bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, b.URL+name, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	sum := sha256.Sum256(body)
	req.Header.Set("X-Amz-Content-Sha256", hex.EncodeToString(sum[:]))
	if _, err := b.Signer.Authorize(ctx, req); err != nil {
		return false, err
	}
	// A transport follows no redirect.
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return true, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests, refusal(resp)
	}
	if resp.ContentLength >= 0 && resp.ContentLength < int64(len(reply)) {
		return false, fs.ErrNotExist
	}
	_, err = io.ReadFull(resp.Body, reply)
	return true, err
}

func refusal(resp *http.Response) error {
	var body struct{ Code string }
	_ = xml.NewDecoder(io.LimitReader(resp.Body, maxErrorBytes)).Decode(&body) // A proxy's page has no code.
	if body.Code == "NoSuchKey" {
		return fs.ErrNotExist
	}
	problem := fmt.Sprintf("%s at %s answers %d %.64s", resp.Request.Method, resp.Request.URL.Host, resp.StatusCode, body.Code)
	if region := resp.Header.Get("X-Amz-Bucket-Region"); region != "" {
		problem += fmt.Sprintf("; its region is %.32q", region)
	}
	return errors.New(problem)
}
