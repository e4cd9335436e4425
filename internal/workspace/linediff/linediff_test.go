package linediff

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// checked compares two texts, and fails unless the edits lead from one to the other.
func checked(t *testing.T, before, after string) Diff {
	t.Helper()
	d := Compare(before, after)
	var got strings.Builder
	at := 0
	for i, e := range d.Edits {
		if !beginsLine(before, e.Start) || i > 0 && e.Start <= at {
			t.Fatalf("edit %d begins at byte %d", i, e.Start)
		}
		got.WriteString(before[at:e.Start] + e.New)
		at = e.End
	}
	if got.String()+before[at:] != after {
		t.Fatalf("the edits do not turn %.200q into %.200q", before, after)
	}
	return d
}

// source returns lines like a program's, in which blank lines and braces abound.
func source(random *rand.Rand, count int) (lines []string) {
	for range count {
		choices := []string{"\n", "}\n", fmt.Sprintln("call", random.IntN(40))}
		if pick := random.IntN(9); pick < len(choices) {
			lines = append(lines, choices[pick])
		} else {
			lines = append(lines, fmt.Sprintln("line", random.Uint32()))
		}
	}
	return lines
}

// revised rewrites, drops, adds and moves passages.
func revised(random *rand.Rand, lines []string, passages int) []string {
	lines = slices.Clone(lines)
	for range passages {
		from := random.IntN(len(lines) + 1)
		to := min(len(lines), from+random.IntN(25))
		if random.IntN(4) > 0 {
			lines = slices.Replace(lines, from, to, source(random, random.IntN(25))...)
			continue
		}
		moved := slices.Clone(lines[from:to])
		lines = slices.Delete(lines, from, to)
		lines = slices.Insert(lines, random.IntN(len(lines)+1), moved...)
	}
	return lines
}

func TestCountsAreGits(t *testing.T) {
	var every, tenth strings.Builder
	for i := range 3000 {
		fmt.Fprintln(&every, "line", i)
		fmt.Fprintln(&tenth, map[bool]string{true: "changed", false: "line"}[i%10 == 0], i)
	}
	pairs := map[string][2]string{"tenth": {every.String(), tenth.String()}, "end": {"a\nb", "a\nb\n"}, "crlf": {"a\r\nb\r\n", "a\nb\r\n"}}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		lines := source(random, 1+random.IntN(1500))
		pairs[fmt.Sprint("seed", seed)] = [2]string{strings.Join(lines, ""), strings.Join(revised(random, lines, 12), "")}
	}
	dir := t.TempDir()
	for i, side := range []string{"a", "b"} {
		if err := os.Mkdir(filepath.Join(dir, side), 0o700); err != nil {
			t.Fatal(err)
		}
		for name, pair := range pairs {
			if err := os.WriteFile(filepath.Join(dir, side, name), []byte(pair[i]), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	git := exec.Command("git", "diff", "--no-index", "--no-renames", "--numstat", "a", "b")
	git.Dir, git.Env = dir, []string{"GIT_CONFIG_NOSYSTEM=1"}
	out, err := git.Output() // It exits with 1 when files differ.
	if got := strings.Count(string(out), "\n"); got != len(pairs) {
		t.Fatalf("git compared %d of %d files: %v", got, len(pairs), err)
	}
	for line := range strings.Lines(string(out)) {
		name := filepath.Base(strings.TrimSpace(line))
		d := checked(t, pairs[name][0], pairs[name][1])
		if !strings.HasPrefix(line, fmt.Sprintf("%d\t%d\t", d.Additions, d.Deletions)) {
			t.Errorf("+%d -%d, and git says %s", d.Additions, d.Deletions, line)
		}
	}
}

func TestTheSubsequenceIsTheLongest(t *testing.T) {
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 1))
		a, b := make([]int32, random.IntN(20)), make([]int32, random.IntN(20))
		for _, ids := range [][]int32{a, b} {
			for i := range ids {
				ids[i] = random.Int32N(2 + int32(seed%5))
			}
		}
		longest := make([]int, len(b)+1)
		for _, id := range a {
			above := slices.Clone(longest)
			for j := range b {
				longest[j+1] = max(longest[j], above[j+1])
				if id == b[j] {
					longest[j+1] = above[j] + 1
				}
			}
		}
		got := 0
		for range commonSubsequence(a, b) {
			got++
		}
		if got != longest[len(b)] {
			t.Fatalf("seed %d: %d pairs, want %d", seed, got, longest[len(b)])
		}
	}
}

// A search for the shortest diff of these would take minutes.
func TestHardTextsGetAGoodDiff(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const lines = 150_000
	var texts [2]strings.Builder
	for i := range 2 * lines {
		fmt.Fprintln(&texts[i%2], random.IntN(4))
	}
	if d := checked(t, texts[0].String(), texts[1].String()); d.Additions > lines*2/5 {
		t.Errorf("+%d of %d lines, where about 35%% will do", d.Additions, lines)
	}
	long := strings.Repeat("x\n", maxLines)
	if d := checked(t, "a\n"+long+"b\n", "c\n"+long+"d\n"); len(d.Edits) != 1 {
		t.Errorf("%d edits past the limit on lines", len(d.Edits))
	}
	if d := checked(t, long+"a\n"+long, long+"b\n"+long); d.Additions != 1 {
		t.Errorf("+%d for one line of a long text", d.Additions)
	}
}

func TestHunks(t *testing.T) {
	d := Compare("1\n2\n3\n4\n5\n6\n7\n8\n9", "0\n1\n2\nx\n4\n5\n6\n7\n8\n9\n")
	first := "@@ -1,4 +1,5 @@\n+0\n 1\n 2\n-3\n+x\n 4\n"
	all := first + "@@ -8,2 +9,2 @@\n 8\n-9\n\\ No newline at end of file\n+9\n"
	for limit, want := range map[int]string{math.MaxInt: all, len(all): all, len(all) - 1: first, 0: ""} {
		if got, complete := d.Hunks(1, limit); got != want || complete != (want == all) {
			t.Errorf("within %d bytes: %q, complete %v", limit, got, complete)
		}
	}
}

func FuzzCompare(f *testing.F) {
	f.Add("a\nb\nc", "b\na\nc\n")
	f.Add("a", "a")
	f.Add("xa\n", "a\n")
	f.Fuzz(func(t *testing.T, before, after string) {
		if d := checked(t, before, after); (len(d.Edits) == 0) != (before == after) {
			t.Errorf("%d edits", len(d.Edits))
		}
	})
}
