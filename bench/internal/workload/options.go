package workload

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/troupe/troupe/bench/internal/server"
)

// Options are what all workloads share.
type Options struct {
	// Against is OpenCode's binary.
	Against string
	// URLs are running servers to load, instead of starting Troupe. They must accept
	// Password, and expect the model at ModelPort.
	URLs      []string
	Password  string
	ModelPort int
	// Nodes makes the run's own Troupe a cluster, if it is more than 1.
	Nodes int
	// Dir holds the scratch folder, and Profiles the profiles.
	Dir, Profiles      string
	Rounds, WarmUp     int
	Timeout, SyncDelay time.Duration
	Progress           io.Writer
}

// contender is one column of a result. With neither urls nor a binary, it is
// this executable, as a cluster if it has nodes.
type contender struct {
	name, openCode string
	urls           []string
	nodes          int
	// level is that of the sandbox, or "" for the default.
	level string
	// bare is true if there is no server.
	bare bool
}

// resolve checks o, and makes its paths absolute, since servers run in another folder.
func (o *Options) resolve() (err error) {
	if len(o.URLs) > 0 && (o.SyncDelay > 0 || o.Profiles != "") {
		return errors.New("--sync-delay and --profiles need a Troupe that the benchmark starts, not --url")
	}
	if o.Nodes > 1 && (o.Nodes < server.Voters || len(o.URLs) > 0 || o.SyncDelay > 0) {
		return fmt.Errorf("--nodes must be 1 or at least %d, and a cluster takes no --url or --sync-delay", server.Voters)
	}
	if len(o.URLs) > 0 && o.Password == "" {
		return errors.New("--url needs the server's password in TROUPE_PASSWORD or OPENCODE_PASSWORD")
	}
	if o.Against != "" {
		if o.Against, err = exec.LookPath(o.Against); err != nil {
			return fmt.Errorf("--against: %w", err)
		}
		if o.Against, err = filepath.Abs(o.Against); err != nil {
			return err
		}
	}
	if o.Profiles != "" {
		if o.Profiles, err = filepath.Abs(o.Profiles); err != nil {
			return err
		}
		return os.MkdirAll(o.Profiles, 0o755)
	}
	return nil
}

func (o *Options) contenders(w Workload) (all []contender, err error) {
	switch {
	case w.local != nil && (o.Against != "" || len(o.URLs) > 0 || o.Profiles != ""):
		return nil, fmt.Errorf("%s runs no server, so it takes no --against, --url or --profiles", w.Name)
	case (w.ownsServer || w.local != nil) && o.Nodes > 1:
		return nil, fmt.Errorf("%s is about a single node, so it takes no --nodes", w.Name)
	case (w.ownsServer || w.Clustered) && len(o.URLs) > 0:
		return nil, fmt.Errorf("%s stops and starts its server, so it cannot load a --url", w.Name)
	case w.troupeOnly != "" && o.Against != "":
		return nil, fmt.Errorf("%s takes no --against: %s", w.Name, w.troupeOnly)
	}
	for _, name := range w.local {
		all = append(all, contender{name: name, bare: true})
	}
	if w.interleaved {
		all = levels()
	}
	for _, list := range o.URLs {
		c, err := parseURLs(list)
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	if len(all) == 0 {
		troupe := contender{name: "troupe"}
		if w.Clustered || o.Nodes > 1 {
			troupe.nodes = max(o.Nodes, server.Voters)
			troupe.name = fmt.Sprintf("troupe, %d nodes", troupe.nodes)
		}
		all = append(all, troupe)
	}
	if o.Against != "" {
		all = append(all, contender{name: "opencode", openCode: o.Against})
	}
	return all, nil
}

// levels returns Troupe at each level of the sandbox that this system has, and a bare fork.
// The default comes first, since the report compares the first with the others.
func levels() (all []contender) {
	names := []string{"off"}
	if runtime.GOOS == "linux" {
		names = []string{"host", "off", "workspace"}
	}
	for _, name := range names {
		all = append(all, contender{name: name, level: name})
	}
	return append(all, contender{name: "fork and exec", bare: true})
}

// parseURLs parses one --url: a server's URL, or a cluster's URLs separated by commas.
func parseURLs(list string) (c contender, err error) {
	for text := range strings.SplitSeq(list, ",") {
		u, err := url.Parse(text)
		if err != nil || !isLoopbackHTTP(u) {
			return c, errors.New("--url must be on loopback, such as http://127.0.0.1:4096, " +
				"since the model and the workspace are on this machine")
		}
		c.name = cmp.Or(c.name, u.Host)
		c.urls = append(c.urls, u.Scheme+"://"+u.Host)
	}
	if len(c.urls) > 1 {
		c.name += fmt.Sprintf(" and %d more", len(c.urls)-1)
	}
	return c, nil
}

func isLoopbackHTTP(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && isLoopback(u.Hostname())
}

func isLoopback(host string) bool {
	if host == "localhost" {
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}
