//go:build seaweedfs

// Package seaweedfs keeps checkpoints in a real S3-compatible store, which checks each
// request's signature. Run it with ".ci/run seaweedfs".
package seaweedfs

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

// The test has a network of its own, so SeaweedFS's default ports are free.
const (
	endpoint = "http://127.0.0.1:8333"
	// bucketFolder is the bucket as the filer shows it, which asks for no key.
	bucketFolder = "http://127.0.0.1:8888/buckets/checkpoints/"
)

func TestMain(m *testing.M) {
	rig.RequireOnlyLoopback("seaweedfs")
	rig.Main(m)
}

// startStore returns once the bucket exists.
func startStore(t *testing.T, site *rig.Site, secret string) *rig.Process {
	dir := t.TempDir()
	identities, err := json.Marshal(rig.Object{"identities": []rig.Object{{
		"name":        "troupe",
		"credentials": []rig.Object{{"accessKey": "troupe", "secretKey": secret}},
		"actions":     []string{"Read", "Write"},
	}}})
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(filepath.Join(dir, "s3.json"), identities, 0o600))
	cmd := site.Command("weed", "server", "-dir=.", "-ip=127.0.0.1", "-master.peers=none",
		"-master.volumeSizeLimitMB=64", "-volume.max=16", "-volume.minFreeSpace=0",
		"-filer.localSocket=filer.sock", "-s3", "-s3.config=s3.json", "-s3.localSocket=s3.sock")
	cmd.Dir = dir
	server := site.Start(cmd)
	rig.Until(t, "the bucket is made", func() bool {
		if server.Ended() {
			t.Fatal("the server has ended")
		}
		made, _ := ask(t, http.MethodPost, bucketFolder)
		refused, _ := ask(t, http.MethodGet, endpoint)
		return (made == http.StatusCreated || made == http.StatusConflict) && refused == http.StatusForbidden
	})
	return server
}

// ask returns the status 0 if there is no answer.
func ask(t *testing.T, method, url string) (status int, body []byte) {
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	rig.Must(t, err)
	req.Header.Set("Accept", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, nil
	}
	defer resp.Body.Close()
	body, _ = io.ReadAll(resp.Body)
	return resp.StatusCode, body
}

// storedBytes adds up the objects under a folder of the bucket.
func storedBytes(t *testing.T, folder string) (total int) {
	_, body := ask(t, http.MethodGet, folder)
	var listing struct {
		Entries []struct {
			FullPath string
			Mode     os.FileMode
			FileSize int
		}
	}
	_ = json.Unmarshal(body, &listing) // An empty folder may have been removed.
	for _, entry := range listing.Entries {
		total += entry.FileSize
		if entry.Mode.IsDir() {
			total += storedBytes(t, folder+filepath.Base(entry.FullPath)+"/")
		}
	}
	return total
}

func TestLargeCheckpointsAreKeptInTheBucketAndInBackups(t *testing.T) {
	const size = 9 << 20
	site := rig.New(t)
	secret := rand.Text()
	server := startStore(t, site, secret)
	site.Env["STORE_KEY"] = secret
	site.Config["workspaces"] = rig.Object{"store": rig.Object{
		"endpoint": endpoint, "bucket": "checkpoints", "prefix": "one",
		"access_key_id": "troupe", "secret_access_key": "{env:STORE_KEY}",
	}}
	host := site.Serve()
	workspace := site.Call(http.StatusOK, "POST", "/api/troupe/workspace", rig.Object{"repository": site.Dir}).Get("data")
	created := site.Call(http.StatusOK, "POST", "/api/session", rig.Object{"location": rig.Object{"directory": workspace.Get("directory").Str}})
	s := site.Session(created.Get("data.id").Str)
	rig.Contains(t, s.Run(`head -c 9437184 /dev/urandom > large; echo "key=$STORE_KEY."`), "key=.")
	const state = "cksum large; git log --format=%H; git status --short"
	want := s.Run(state)
	rig.Equal(t, "the bucket has the file", storedBytes(t, bucketFolder) >= size, true)

	host.Kill()
	for _, cache := range []string{"workspaces", "snapshots", "mirrors"} {
		rig.Must(t, os.RemoveAll(filepath.Join(site.Data, cache)))
	}
	rig.Must(t, os.RemoveAll(filepath.Join(site.Dir, ".git")))
	site.Env["STORE_KEY"] = "wrong " + secret
	refusal := site.Troupe("verify").Exits(1).Stderr()
	rig.Contains(t, refusal, "workspaces.store", "SignatureDoesNotMatch")
	rig.Equal(t, "the refusal has the key", strings.Contains(refusal, secret), false)
	site.Env["STORE_KEY"] = secret
	host = site.Serve()
	rig.Contains(t, s.Run(state), want)

	file := filepath.Join(site.Home, "troupe.backup")
	rig.Contains(t, site.Troupe("backup", file).Exits(0).Stdout(), "1 workspace")
	site.Troupe("workspace", "delete", "--force", workspace.Get("id").Str).Exits(0)
	rig.Until(t, "the bucket is empty", func() bool { return storedBytes(t, bucketFolder) == 0 })
	host.Stop()
	server.Kill()

	delete(site.Config, "workspaces")
	restored := filepath.Join(site.Home, "restored")
	site.Troupe("restore", "--data", restored, file).Exits(0)
	site.Serve("--data", restored)
	rig.Contains(t, s.Run(state), want)
}
