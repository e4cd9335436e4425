package taskfile

import (
	"encoding/csv"
	"errors"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
)

const (
	separators = ",;\t|"
	// noSeparator is for a file of one column, whose prompts may hold commas without quotes.
	noSeparator = '\x1f'
	// maxTitleRows bounds the rows above the header.
	maxTitleRows = 20
)

// separatorLine is how a file tells Excel its separator.
var separatorLine = regexp.MustCompile(`^(?i)"?sep=([^\n"])"?[^\n\w]*\n`)

// readCSV reads a header, and one row for each task.
func readCSV(content string) (records []record, mistakes Mistakes) {
	content = strings.TrimSuffix(content, "\x1a") // DOS ends a file with that.
	candidates := separators
	if declared := separatorLine.FindStringSubmatch(content); declared != nil {
		candidates = declared[1]
		content = "\n" + content[len(declared[0]):]
	}
	header, separator := findHeader(content, candidates)
	if header.line == 0 && nextTask.MatchString(content) { // It is JSON whose first line is damaged.
		return readJSON(content)
	}
	if header.line == 0 {
		if strings.TrimSpace(content) != "" {
			mistakes.add(1, "there is no header. The first row names the columns, out of %s", strings.Join(Options, ", "))
		}
		return nil, mistakes
	}
	options := optionsNamed(header.line, header.fields, &mistakes)
	for row := range rowsOf(content, separator) {
		switch {
		case row.line < header.line && row.filled() > 1:
			mistakes.add(row.line, "this row is above the header, which is on line %d", header.line)
		case row.line <= header.line, row.filled() == 0, slices.Equal(row.fields, header.fields):
		case row.unclosed:
			mistakes.add(row.line, `a quote is not closed, or text follows it. Inside quotes, write a quote as ""`)
		default:
			r := record{line: row.line}
			for i, value := range row.fields {
				named := i < len(options) && strings.TrimSpace(header.fields[i]) != ""
				if !named && strings.TrimSpace(value) != "" {
					mistakes.add(row.line, "column %d has no name, and holds %.40q. Put quotes around a text with a %q in it", i+1, value, separator)
					break
				}
				if named {
					r.cells = append(r.cells, cell{options[i], value})
				}
			}
			records = append(records, r)
		}
	}
	return records, mistakes
}

// findHeader returns the first row that names an option, by the separator that gives it the most fields.
func findHeader(content, candidates string) (header csvRow, separator rune) {
	namesOption := func(field string) bool {
		option, _ := optionNamed(field)
		return option != ""
	}
	for _, candidate := range candidates {
		seen := 0
		for row := range rowsOf(content, candidate) {
			seen++
			isHeader := slices.ContainsFunc(row.fields, namesOption)
			better := header.line == 0 || row.line < header.line || (row.line == header.line && len(row.fields) > len(header.fields))
			if isHeader && better {
				header = row
				separator = candidate
			}
			if isHeader || seen > maxTitleRows {
				break
			}
		}
	}
	if len(header.fields) == 1 {
		separator = noSeparator
	}
	return header, separator
}

type csvRow struct {
	line   int
	fields []string
	// unclosed marks a row whose quotes leave in doubt where a field ends.
	unclosed bool
}

// filled counts the fields that are not blank.
func (r csvRow) filled() (n int) {
	for _, field := range r.fields {
		if strings.TrimSpace(field) != "" {
			n++
		}
	}
	return n
}

// rowsOf yields the rows of a file. People write quotes in a field that does not begin with
// one, so those are taken as they are. Any other misplaced quote could swallow the next rows.
func rowsOf(content string, separator rune) iter.Seq[csvRow] {
	return func(yield func(csvRow) bool) {
		lenient := newReader(content, separator)
		lenient.LazyQuotes = true
		for {
			start := lenient.InputOffset()
			fields, err := lenient.Read()
			if err != nil { // Lazy quotes leave only the end of the file, and a separator that cannot be one.
				return
			}
			row := csvRow{fields: fields}
			row.line, _ = lenient.FieldPos(0)
			source := strings.Trim(content[start:lenient.InputOffset()], "\n")
			_, err = newReader(source, separator).Read()
			harmless := errors.Is(err, io.EOF) || (errors.Is(err, csv.ErrBareQuote) && !strings.Contains(source, "\n"))
			row.unclosed = err != nil && !harmless
			if !yield(row) {
				return
			}
		}
	}
}

func newReader(content string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(content))
	r.Comma = separator
	r.FieldsPerRecord = -1
	r.TrimLeadingSpace = separator != '\t' // That would take empty fields away too.
	return r
}
