package taskfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/troupe/troupe/actors/session"
)

func read(t *testing.T, content string, defaults session.NewTask) []session.NewTask {
	t.Helper()
	rows, err := (&Parser{Dir: "/tasks"}).Read([]byte(content), defaults)
	if err != nil {
		t.Fatalf("%q: %v", content, err)
	}
	var tasks []session.NewTask
	for _, row := range rows {
		tasks = append(tasks, row.Task)
	}
	return tasks
}

func utf16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func TestAFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	want := []session.NewTask{
		{ID: "7", Prompt: "Fix \"é\",\nthen; test", Repository: "/tasks/app", Budget: session.Budget{Cost: 0.5}, TimeoutMs: 5_400_000},
		{ID: "b", Prompt: `Say "hi"`, Repository: "git@example.com:app"},
	}
	const (
		quoted = "\"Fix \"\"é\"\",\nthen; test\""
		plain  = "id,prompt,repo,cost,timeout\n7," + quoted + ",app,0.5,1h30m\nb,\"Say \"\"hi\"\"\",git@example.com:app,,\n"
		first  = `{"id": 7, "prompt": "Fix \"é\",\nthen; test", "repo": "./app", "cost": 0.5, "timeout": "90m"}`
		second = `{"ID": "b", "Prompt": "Say \"hi\"", "repository": "git@example.com:app", "cost": null, "notes": [1]}`
	)
	for name, content := range map[string]string{
		"csv":               plain,
		"bom and crlf":      "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"cr":                strings.ReplaceAll(plain, "\n", "\r"),
		"utf-16":            utf16(plain),
		"no final newline":  strings.TrimSpace(plain),
		"title and blanks":  "Friday's tasks,,,,\n\n" + plain + ",,,,\n \n",
		"semicolons":        "ID; Prompt ;--repo;Cost;Time out;# Note\n7;" + quoted + ";app;0,50;1:30:00;x\nb;Say \"hi\";git@example.com:app",
		"tabs":              "id\tcost\tprompt\trepo\ttimeout\t\n7\t$0.5\t" + quoted + "\tapp\t1h 30m\t\nb\t\tSay \"hi\"\tgit@example.com:app\t\t\n",
		"declared":          "sep=!\nid!prompt!repo!cost!timeout\n7!" + quoted + "!app!0.5!90m\nb!Say \"hi\"!git@example.com:app!!\n",
		"json lines":        first + "\n" + second + "\n",
		"json as saved":     utf16("// Friday\r\n\r\n" + first + "\r\n\r\n" + second),
		"an indented array": "[\n  " + strings.ReplaceAll(first, `, "`, ",\n    \"") + ",\n  " + second + "\n]\n",
	} {
		if diff := cmp.Diff(want, read(t, content, session.NewTask{})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	if got := read(t, "Prompt\nFix a, b; and c\n", session.NewTask{})[0].Prompt; got != "Fix a, b; and c" {
		t.Errorf("a file of one column has the prompt %q", got)
	}
}

func TestEveryMistakeHasItsLine(t *testing.T) {
	for content, want := range map[string][]string{
		"id,prompt,pussh\na,\"two\nlines\"\na,again\nb,\nc,x,,y\n": {`1 "pussh" is not one of`, "4 line 2 has the same id", "5 no prompt", "6 column 4"},
		"prompt,cost,timeout,auto,model\nx,\"1,500\",90,maybe,gpt": {"2 cost", "2 timeout", "2 auto", "2 model"},
		"prompt,repo,push\na,r,fix\nb,r,fix\nc,r,fix/c\nd,s,fix\ne,,x\nf,r,-f\n": {
			"3 line 2 pushes to the same branch", "4 beside that of line 2", "6 needs a repository", "7 push",
		},
		"id,prompt\na,\"open\nb,two\n":                              {"2 quote is not closed"},
		"sep=;\nprompt;Prompt\nx;y\n":                               {"2 twice"},
		"Fix this\nFix that\n":                                      {"1 no header"},
		"oops\n{\"id\": 1}":                                         {"1 not JSON", "2 no prompt"},
		"prompt\nsame\nsame\n":                                      {"3 is the same task"},
		"id,prompt,repo,push\na b,x,r,fix/{id}\n":                   {"2 push"},
		`{"prompt":"a"` + "\n" + `{"prompt":["b"]}` + "\n\n7\n{\"p": {"1 not JSON", "2 prompt", "4 object", "5 ends before"},
		`{"prompt":"a","schema":{"type":7},"file":"absent"}`:        {"1 schema", "1 /tasks/absent"},
	} {
		_, err := (&Parser{Dir: "/tasks"}).Read([]byte(content), session.NewTask{})
		mistakes, _ := errors.AsType[Mistakes](err)
		if len(mistakes) != len(want) {
			t.Errorf("%q: got\n%v\nwant %q", content, err, want)
			continue
		}
		for i, m := range mistakes {
			line, text, _ := strings.Cut(want[i], " ")
			if fmt.Sprint(m.Line) != line || !strings.Contains(m.Message, text) {
				t.Errorf("%q: got %v, want %s", content, m, want[i])
			}
		}
	}
	for content, want := range map[string]string{"": "no tasks", "prompt\n": "no tasks", "prompt\ncaf\xe9": "line 2 is not UTF-8", "PK\x03\x04": "workbook"} {
		if _, err := new(Parser).Read([]byte(content), session.NewTask{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestARowKeepsItsIDWhenTheFileOrTheLimitsChange(t *testing.T) {
	before := read(t, "prompt\none\ntwo\n", session.NewTask{Repository: "https://u:old@example.com/r", Push: "fix/{id}"})
	after := read(t, `{"prompt":"new"} {"prompt":"two","cost":3} {"prompt":"one"}`,
		session.NewTask{Repository: "https://u:new@example.com/r", Model: "a/b", TimeoutMs: 1})
	if before[0].ID != after[2].ID || before[1].ID != after[1].ID || before[0].ID == after[0].ID {
		t.Errorf("before %v, after %v", before, after)
	}
	if before[0].Push != "fix/"+before[0].ID {
		t.Errorf("the branch is %q", before[0].Push)
	}
}

func TestARowKeepsItsIDInAnotherFolder(t *testing.T) {
	here := read(t, "prompt\none\n", session.NewTask{Directory: "/here"})
	there := read(t, "prompt\none\n", session.NewTask{Directory: "/there"})
	if here[0].ID != there[0].ID {
		t.Errorf("here %v, there %v", here, there)
	}
}

func TestARowWinsOverTheDefaults(t *testing.T) {
	defaults := session.NewTask{Prompt: "p", Repository: "/r", Ref: "dev", Approvals: session.ApproveRequests, Schema: json.RawMessage("{}")}
	got := read(t, "id,prompt,dir,auto,schema\na,,,,\nb,q,sub,no,\"{\"\"type\"\": \"\"null\"\"}\"", defaults)
	defaults.ID = "a"
	own := session.NewTask{ID: "b", Prompt: "q", Directory: "/tasks/sub", Approvals: session.RejectRequests, Schema: json.RawMessage(`{"type":"null"}`)}
	if diff := cmp.Diff([]session.NewTask{defaults, own}, got); diff != "" {
		t.Error(diff)
	}
}

func TestASchemaReadsTheSameHoweverItIsSaved(t *testing.T) {
	for _, content := range []string{"\ufeff{\r\n\"type\": \"object\"\r\n}", utf16(`{"type": "object"}`), `{"type": "object",} // Why`} {
		parser := Parser{Dir: t.TempDir()}
		var task session.NewTask
		err := errors.Join(os.WriteFile(filepath.Join(parser.Dir, "s.json"), []byte(content), 0o600), parser.Set(&task, "schema", "s.json"))
		if err != nil || string(task.Schema) != `{"type":"object"}` {
			t.Errorf("%q gives %s and %v", content, task.Schema, err)
		}
	}
}
