package report

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/term"
)

func usageOf(model string) session.UsageReport {
	sum := session.UsageSum{Cost: 1e-7, Input: 12_000_000, Steps: 2}
	return session.UsageReport{Group: []session.UsageKey{session.ByModel}, Rows: []session.UsageRow{{Model: model, UsageSum: sum}}, Total: sum}
}

func TestInCSVTextStaysTextAndNumbersStayNumbers(t *testing.T) {
	for name, want := range map[string]string{
		"a/plain": "a/plain", "nan": "nan", "a,\"b\"\nc": "a,\"b\"\nc",
		"=1+1": "'=1+1", "+1/x": "'+1/x", "-x": "'-x", "@x": "'@x", "\tx": "'\tx", "\rx": "'\rx", "\n=x": "'\n=x",
		"007": "'007", "1e5": "'1e5", "'x": "''x",
	} {
		records, err := csv.NewReader(strings.NewReader(UsageCSV(usageOf(name)))).ReadAll()
		row := []string{want, "0.0000001", "12000000", "0", "0", "0", "0", "2", "0"}
		if err != nil || len(records) != 2 || !slices.Equal(records[1], row) {
			t.Errorf("%q gives %q, want the row %q: %v", name, records, row, err)
		}
	}
}

func TestTheTableOfUsageSpellsOutControlCharacters(t *testing.T) {
	lines := strings.Split(Usage(usageOf("a\x1b[2J\tb\r\nc"), term.StyleFor(nil)), "\n")
	if len(lines) != 5 || !strings.HasPrefix(lines[2], "a␛[2J␉b␍␊c ") || !strings.HasPrefix(lines[3], "Total ") {
		t.Errorf("the table is %q", lines)
	}
}
