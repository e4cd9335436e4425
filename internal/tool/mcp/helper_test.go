package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/internal/identity"
)

// serverArgument makes the test binary a server over stdio.
const serverArgument = "serve-mcp"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == serverArgument {
		fmt.Println("a banner, which is no message")
		_ = newTestServer(".", nil).Run(context.Background(), &sdk.StdioTransport{})
		syscall.Exit(0)
	}
	for name, value := range map[string]string{"A": "base", "B": "base", "TROUPE_WEBHOOK_SECRET": "the-webhook-secret"} {
		_ = os.Setenv(name, value) // The names are valid.
	}
	m.Run()
}

// newTestServer returns a server that notes what it does in dir/log.
func newTestServer(dir string, over <-chan struct{}) *sdk.Server {
	note := func(line string) {
		if f, err := os.OpenFile(filepath.Join(dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
			fmt.Fprintln(f, line)
			f.Close()
		}
	}
	s := sdk.NewServer(&sdk.Implementation{Name: "test", Title: "Test"}, &sdk.ServerOptions{PageSize: 5, Instructions: " Call echo first.\n"})
	add := func(name string, run func(ctx context.Context, input string) string) {
		tool := &sdk.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}
		s.AddTool(tool, func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			note(name)
			text := run(ctx, string(r.Params.Arguments))
			if name == "refuse" {
				return nil, errors.New(text)
			}
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}, IsError: name == "fail"}, nil
		})
	}
	echo := func(_ context.Context, input string) string { return input }
	for name, run := range map[string]func(context.Context, string) string{
		"echo": echo, "fail": echo, "refuse": echo,
		"pid": func(context.Context, string) string { return strconv.Itoa(os.Getpid()) },
		"env": func(context.Context, string) string {
			return os.Getenv("A") + os.Getenv("B") + os.Getenv("TROUPE_WEBHOOK_SECRET")
		},
		"grow": func(context.Context, string) string { add("grown", echo); return "" },
		"huge": func(context.Context, string) string { return strings.Repeat("x", maxMessage) },
		"hang": func(ctx context.Context, _ string) string {
			select {
			case <-ctx.Done():
				note("cancelled")
			case <-over:
			}
			return "late"
		},
		"crash": func(context.Context, string) string {
			fmt.Fprintln(os.Stderr, "last words")
			syscall.Exit(3)
			return ""
		},
		"flood": func(ctx context.Context, _ string) string {
			fmt.Print(strings.Repeat("noise\n", 100_000))
			<-ctx.Done()
			return ""
		},
	} {
		add(name, run)
	}
	exact := &sdk.Tool{Name: "exact", InputSchema: json.RawMessage(`{"type":"object","maxProperties":9223372036854775807}`)}
	s.AddTool(exact, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{StructuredContent: r.Params.Arguments}, nil
	})
	read := func(context.Context, *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) { return nil, io.EOF }
	s.AddResource(&sdk.Resource{Name: "r", URI: "test://r", MIMEType: "text/plain"}, read)
	s.AddResourceTemplate(&sdk.ResourceTemplate{Name: "t", URITemplate: "test://t/{id}"}, read)
	return s
}

type fixture struct {
	*testing.T
	pool      *Pool
	user, dir string
	servers   map[string]Config
	changes   chan string

	stateless bool // the HTTP server keeps no sessions
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t, dir: t.TempDir(), servers: map[string]Config{}, changes: make(chan string, 1000)}
	processes := keeper.New(keeper.Options{Grace: 50 * time.Millisecond})
	f.pool = NewPool(Options{
		Processes: func(string) exec.Executor { return processes }, Grace: 50 * time.Millisecond,
		OnChange: func(_ identity.Scope, server string) {
			select {
			case f.changes <- server:
			default:
			}
		},
	})
	f.pool.limits.restarts.Min = time.Millisecond
	t.Cleanup(func() {
		f.pool.Close()
		processes.Close()
	})
	return f
}

func (f *fixture) local() Config {
	self, err := os.Executable()
	if err != nil {
		f.Fatal(err)
	}
	return Config{Command: []string{self, serverArgument}}
}

func (f *fixture) handler() http.Handler {
	server := newTestServer(f.dir, f.Context().Done())
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: f.stateless})
}

func (f *fixture) serve(h http.Handler) Config {
	s := httptest.NewServer(h)
	f.Cleanup(func() {
		f.pool.Close()
		s.Close()
	})
	return Config{URL: s.URL + "/mcp"}
}

func (f *fixture) remote() Config { return f.serve(f.handler()) }

// eachTransport runs test with a server named "s".
func eachTransport(t *testing.T, test func(*fixture)) {
	for name, config := range map[string]func(*fixture) Config{"stdio": (*fixture).local, "http": (*fixture).remote} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.servers["s"] = config(f)
			test(f)
		})
	}
}

func (f *fixture) scope() identity.Scope { return identity.Scope{User: f.user, Directory: f.dir} }

func (f *fixture) remove(name string) bool {
	found, err := f.pool.Remove(f.scope(), name, f.servers)
	if err != nil {
		f.Fatal(err)
	}
	return found
}

func (f *fixture) tools() ([]Tool, uint64) { return f.pool.Tools(f.Context(), f.scope(), f.servers) }

func (f *fixture) tool(name string) Tool {
	f.Helper()
	tools, _ := f.tools()
	for _, tool := range tools {
		if tool.Name == name {
			return tool
		}
	}
	f.Fatalf("no tool %s; the servers are %v", name, f.pool.Status(f.scope(), f.servers))
	return Tool{}
}

func (f *fixture) call(name, input string) (session.Result, error) {
	f.Helper()
	return f.tool(name).Call(f.Context(), json.RawMessage(input))
}

func (f *fixture) text(name, input string) string {
	f.Helper()
	result, err := f.call(name, input)
	if err != nil || result.Failure != nil {
		f.Fatalf("%s: %v, %v", name, result.Failure, err)
	}
	return strings.Join(result.Output, "\n")
}

func (f *fixture) state(name string) State {
	for _, s := range f.pool.Status(f.scope(), f.servers) {
		if s.Name == name {
			return s.State
		}
	}
	return State{}
}

// noted counts a line in the servers' log.
func (f *fixture) noted(line string) int {
	log, _ := os.ReadFile(filepath.Join(f.dir, "log"))
	return strings.Count(string(log), line+"\n")
}

func (f *fixture) until(what string, holds func() bool) {
	f.Helper()
	deadline := time.After(30 * time.Second)
	for tick := time.Tick(2 * time.Millisecond); !holds(); {
		select {
		case <-tick:
		case <-deadline:
			f.Fatalf("waited in vain until %s; the servers are %v", what, f.pool.Status(f.scope(), f.servers))
		}
	}
}

func (f *fixture) untilFailed(name, cause string) {
	f.Helper()
	f.until(name+" fails with "+cause, func() bool {
		state := f.state(name)
		return state.Status == Failed && strings.Contains(state.Error, cause)
	})
}

// hang calls the tool of that name in the background, and returns once the server has it.
func (f *fixture) hang(ctx context.Context) <-chan error {
	call, done := f.tool("s_hang").Call, make(chan error, 1)
	go func() {
		_, err := call(ctx, nil)
		done <- err
	}()
	f.until("the call arrives", func() bool { return f.noted("hang") > 0 })
	return done
}

func alive(pid string) bool {
	n, _ := strconv.Atoi(pid)
	return syscall.Kill(n, 0) == nil
}
