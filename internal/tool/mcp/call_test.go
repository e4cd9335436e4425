package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/actors/session"
)

func TestAnswers(t *testing.T) {
	eachTransport(t, func(f *fixture) {
		const input = `{"n":12345678901234567890,"s":"a\nb"}`
		if got := f.text("s_echo", input); got != input {
			f.Errorf("echo: %s", got)
		}
		for _, tool := range []string{"s_fail", "s_refuse"} {
			if result, err := f.call(tool, input); err != nil || result.Failure == nil || result.Failure.Message != input {
				f.Errorf("%s: %+v, %v", tool, result, err)
			}
		}
		if _, err := f.call("s_echo", "[]"); err == nil || errors.Is(err, ErrInDoubt) {
			f.Errorf("bad input: %v", err)
		}
	})
}

func TestCancel(t *testing.T) {
	eachTransport(t, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		done := f.hang(ctx)
		f.text("s_echo", "") // A call that hangs holds up no other.
		cancelled := time.Now()
		cancel()
		if err := <-done; !errors.Is(err, ErrInDoubt) || !errors.Is(err, context.Canceled) {
			f.Errorf("got %v", err)
		}
		if time.Since(cancelled) < f.pool.options.Grace {
			f.Error("the call got no grace period")
		}
		f.until("the server hears of it", func() bool { return f.noted("cancelled") == 1 })
		if got := f.text("s_echo", ""); got != "{}" {
			f.Errorf("the next call got %q", got)
		}
		if _, err := f.tool("s_pid").Call(ctx, nil); err == nil || errors.Is(err, ErrInDoubt) || f.noted("pid") > 0 {
			f.Errorf("a call that was cancelled beforehand: %v", err)
		}
	})
}

func TestExecutionTimeout(t *testing.T) {
	eachTransport(t, func(f *fixture) {
		config := f.servers["s"]
		config.Execution = 50 * time.Millisecond
		f.servers["s"] = config
		if _, err := f.call("s_hang", ""); !errors.Is(err, ErrInDoubt) || !strings.Contains(err.Error(), "within 50ms") {
			f.Errorf("got %v", err)
		}
	})
}

func TestCallLimitAndRemovalInFlight(t *testing.T) {
	eachTransport(t, func(f *fixture) {
		f.pool.limits.calls = 1
		ctx, cancel := context.WithCancel(f.Context())
		defer cancel()
		done := f.hang(ctx)
		if _, err := f.call("s_echo", ""); err == nil || errors.Is(err, ErrInDoubt) {
			f.Errorf("past the limit: %v", err)
		}
		f.remove("s")
		if err := <-done; !errors.Is(err, ErrInDoubt) {
			f.Errorf("in flight: %v", err)
		}
	})
}

func TestLostServerRestartsAndTheCallIsNotRepeated(t *testing.T) {
	for tool, cause := range map[string]string{"crash": "closed", "huge": "a message of over", "flood": "messages in a second"} {
		t.Run(tool, func(t *testing.T) {
			f := newFixture(t)
			f.pool.limits.messages = 100
			f.servers["s"], f.servers["other"] = f.local(), f.local()
			pid, other := f.text("s_pid", ""), f.text("other_pid", "")
			_, version := f.tools()
			if _, err := f.call("s_"+tool, ""); !errors.Is(err, ErrInDoubt) || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v", err)
			}
			if f.text("s_pid", "") == pid || alive(pid) || f.text("other_pid", "") != other {
				t.Error("the lost server, and no other, must be replaced")
			}
			if _, after := f.tools(); f.noted(tool) != 1 || after != version {
				t.Errorf("sent %d times; version %d then %d", f.noted(tool), version, after)
			}
		})
	}
}

func TestFrozenServerIsReplaced(t *testing.T) {
	f := newFixture(t)
	config := f.local()
	config.Catalog = time.Second
	f.servers["s"] = config
	pid, echo := f.text("s_pid", ""), f.tool("s_echo")
	n, _ := strconv.Atoi(pid)
	if err := syscall.Kill(n, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	// More than a pipe holds, so that the write itself is stuck.
	if _, err := echo.Call(ctx, json.RawMessage(`{"s":"`+strings.Repeat("x", 256<<10)+`"}`)); !errors.Is(err, ErrInDoubt) {
		t.Fatalf("got %v", err)
	}
	f.until("it is replaced", func() bool { return !alive(pid) && f.state("s").Status == Connected })
	f.text("s_echo", "")
}

func TestResultOf(t *testing.T) {
	for _, c := range []struct {
		answer sdk.CallToolResult
		want   []string
	}{
		{sdk.CallToolResult{}, []string{"(no output)"}},
		{sdk.CallToolResult{StructuredContent: map[string]any{"a": 1}}, []string{`{"a":1}`}},
		{sdk.CallToolResult{Content: []sdk.Content{
			&sdk.ImageContent{MIMEType: "image/png", Data: []byte("abc")},
			&sdk.ResourceLink{Name: "r", URI: "test://r"},
			&sdk.EmbeddedResource{Resource: &sdk.ResourceContents{Text: "text"}},
			&sdk.EmbeddedResource{},
		}}, []string{"[Image not shown: image/png, 3 bytes]", "[Resource r: test://r]", "text"}},
	} {
		if diff := cmp.Diff(session.Result{Output: c.want}, resultOf(&c.answer)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestImagesAndPDFsBecomeFiles(t *testing.T) {
	png, pdf := []byte("\x89PNG\r\n\x1a\n"), []byte("%PDF-1.7\n1 0 obj")
	got := resultOf(&sdk.CallToolResult{IsError: true, Content: []sdk.Content{
		&sdk.ImageContent{MIMEType: "image/jpeg", Data: png},
		&sdk.TextContent{Text: "no such button"},
		&sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: "test://r", Blob: pdf}},
	}})
	want := failure("no such button")
	want.Files = []session.File{{MIME: "image/png", Data: png}, {Name: "test://r", MIME: "application/pdf", Data: pdf}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
