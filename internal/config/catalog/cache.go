package catalog

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/base/safefile"
)

// DefaultURL is the public catalogue.
const DefaultURL = "https://models.dev/api.json"

const (
	maxAge       = 24 * time.Hour
	maxBytes     = 32 << 20
	fetchTimeout = 15 * time.Second

	// The file holds a line with the checksum of the rest, a line that lists
	// the providers, and a line of models for each of them.
	fileName = "models.jsonl"
	// failedName is an empty file whose time is that of the last fetch that failed.
	failedName = "models.failed"
	// edition follows the checksum, and changes when more facts are kept. A copy of
	// another edition is used, but is never fresh.
	edition = "2"
)

// Cache downloads the catalogue from URL and saves it in Dir.
type Cache struct {
	Dir string
	URL string
	// ReadOnly keeps Fetch from writing.
	ReadOnly bool
	// Transport, if set, is used for the download.
	Transport http.RoundTripper
}

// Read returns the saved copy, or nil if it is missing, damaged or from another URL.
func (c Cache) Read() *Catalog {
	data, info, err := safefile.ReadHead(filepath.Join(c.Dir, fileName), maxBytes, 0)
	if err != nil || info.Size() > maxBytes {
		return nil
	}
	return c.decode(data, info.ModTime())
}

// decode parses the saved file, or returns nil if it is damaged.
func (c Cache) decode(data []byte, fetched time.Time) *Catalog {
	sum, rest, _ := bytes.Cut(data, []byte("\n"))
	index, models, _ := bytes.Cut(rest, []byte("\n"))
	catalog := &Catalog{sum: string(sum), fetched: fetched}
	checksum, itsEdition, _ := strings.Cut(catalog.sum, " ")
	if checksum != c.checksum(rest) {
		return nil
	}
	if itsEdition != edition {
		catalog.fetched = time.Time{}
	}
	if err := json.Unmarshal(index, &catalog.providers); err != nil {
		return nil
	}
	for _, p := range catalog.providers {
		p.encoded, models, _ = bytes.Cut(models, []byte("\n"))
	}
	return catalog
}

// checksum also covers the URL, so that a copy from another URL does not match.
func (c Cache) checksum(data []byte) string {
	return fmt.Sprint(crc32.Update(crc32.ChecksumIEEE([]byte(c.URL)), crc32.IEEETable, data))
}

// Fetch downloads the catalogue and saves it. A failed download leaves the saved
// copy alone. If only saving fails, it returns both the Catalog and an error.
func (c Cache) Fetch(ctx context.Context) (*Catalog, error) {
	data, err := c.download(ctx)
	if err == nil {
		data, err = reduce(data)
	}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = fmt.Errorf("it did not arrive within %v: %w", fetchTimeout, context.DeadlineExceeded)
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // The URL may hold a token.
	}
	if err != nil {
		if ctx.Err() == nil {
			_ = c.save(failedName, nil) // Without the mark, the next process only waits once more.
		}
		return nil, fmt.Errorf("the model catalogue cannot be fetched: %w", err)
	}
	data = append([]byte(c.checksum(data)+" "+edition+"\n"), data...)
	if err = c.save(fileName, data); err != nil {
		err = fmt.Errorf("saving the model catalogue: %w", err)
	}
	return c.decode(data, time.Now()), err
}

// FailedLately reports whether a fetch has failed within the last day.
func (c Cache) FailedLately() bool {
	info, err := os.Stat(filepath.Join(c.Dir, failedName))
	return err == nil && time.Since(info.ModTime()).Abs() < maxAge
}

func (c Cache) download(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "troupe")
	transport := c.Transport
	if transport == nil {
		// No connection is kept, since the next fetch is a day away.
		transport = &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	}
	resp, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d", resp.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxBytes+1))
	if len(data) > maxBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxBytes>>20)
	}
	return data, err
}

func (c Cache) save(name string, data []byte) error {
	if c.ReadOnly {
		return nil
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(c.Dir, name)
	// Several processes may share the folder, so each has its own draft.
	draft, err := atomicfile.NewDraft(path+"."+rand.Text(), 0o600)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := draft.Write(data); err != nil {
		return err
	}
	return draft.Commit(path)
}
