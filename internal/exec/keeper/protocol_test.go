package keeper

import (
	"bytes"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/base/fdpass"
)

// A live keeper has to answer as the recording does, and the host's types have to express
// every line of it. So this host also works with the keeper that was recorded.
func TestProtocol1(t *testing.T) {
	recorded, err := os.ReadFile("testdata/protocol-1.txt")
	must(t, err)
	conn, theirs, err := socketPair()
	must(t, err)
	defer conn.close()
	keeper, err := startProcess([]string{folderVariable + "=" + noFolder}, []*os.File{theirs})
	must(t, err)
	theirs.Close()
	endLater(t, keeper)

	var pipe *os.File
	for line := range strings.Lines(string(recorded)) {
		want := strings.TrimSpace(line[1:])
		var got []byte
		switch line[0] {
		case '#':
			continue
		case '>':
			var r request
			must(t, json.Unmarshal([]byte(want), &r))
			got = mustJSON(r)
			files := make([]*os.File, r.Files)
			if r.Files > 0 {
				pipe, files[0], err = os.Pipe()
				must(t, err)
				defer pipe.Close()
			}
			must(t, conn.send(r, files...))
			fdpass.CloseAll(files)
		case '<':
			var r reply
			for r.ID == 0 {
				r = reply{}
				must(t, conn.receive(&r))
			}
			got = regexp.MustCompile(`("pid"|"started"):\d+`).ReplaceAll(mustJSON(r), []byte("$1:1"))
		case '|':
			kind, payload, err := readFrame(pipe, nil)
			must(t, err)
			got = append([]byte{kind, ' '}, bytes.TrimSpace(payload)...)
		}
		if string(got) != want {
			t.Fatalf("got  %s\nwant %s", got, want)
		}
	}
	awaitEnd(t, keeper)
}

func TestAKeeperRefusesWhatItDoesNotKnow(t *testing.T) {
	c := newClient(t, Options{})
	must(t, c.Reserve("a"))
	dir := t.TempDir()
	command, _, err := encode(sh(dir, ": >ran"))
	must(t, err)
	command.Sandbox = []byte(`{"level":"off","stricter":true}`)
	pipe, theirs, err := os.Pipe()
	must(t, err)
	defer fdpass.CloseAll([]*os.File{pipe, theirs})
	for want, r := range map[string]request{
		"stricter": {Op: opStart, Marker: "a", Command: command},
		"teleport": {Op: "teleport"},
	} {
		if _, err := c.link.Load().call(bounded(t), r, theirs); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
