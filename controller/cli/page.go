package cli

import (
	"bufio"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/nodefit/nodefit/internal/text"
)

// colour is the ANSI code that colours a line on a terminal.
type colour string

const (
	plain   colour = ""
	good    colour = "32"
	bad     colour = "31"
	notable colour = "33"
)

// page writes a command's output for people: lines of text and tables. It escapes control characters in all that it is given.
type page struct {
	out      *bufio.Writer // A bufio.Writer keeps its first error for Flush, so the methods here check none.
	wide     bool          // true under -o wide
	coloured bool

	// These fields hold the current table until endTable writes it.
	rows    []string // with a tab between cells
	colours []colour // of each row
	widths  []int    // of each column
}

// line ends any table, and writes one line.
func (p *page) line(tint colour, format string, args ...any) {
	p.endTable()
	p.write(tint, text.Printable(fmt.Sprintf(format, args...)))
}

// row adds a row to the current table, which ends at the next call of line. The first row is the heading.
func (p *page) row(tint colour, cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if cell == "" {
			cell = "-"
		}
		row[i] = text.Printable(cell)
		if i == len(p.widths) {
			p.widths = append(p.widths, 0)
		}
		p.widths[i] = max(p.widths[i], utf8.RuneCountInString(row[i]))
	}
	p.rows = append(p.rows, strings.Join(row, "\t"))
	p.colours = append(p.colours, tint)
}

// endTable writes the current table, and starts a new one.
// It aligns the columns itself, because tabwriter would need several times as much memory as the rows do.
func (p *page) endTable() {
	const gap = 3
	var line []byte
	for n, row := range p.rows {
		line = line[:0]
		for _, width := range p.widths {
			cell, rest, more := strings.Cut(row, "\t")
			line = append(line, cell...)
			if !more {
				break
			}
			row = rest
			line = append(line, strings.Repeat(" ", width-utf8.RuneCountInString(cell)+gap)...)
		}
		p.write(p.colours[n], string(line))
	}
	p.rows, p.colours, p.widths = nil, nil, nil
}

func (p *page) write(tint colour, line string) {
	if p.coloured && tint != plain {
		line = "\x1b[" + string(tint) + "m" + line + "\x1b[0m"
	}
	fmt.Fprintln(p.out, line)
}

// shortList joins names: all of them with -o wide, and otherwise the first few.
func (p *page) shortList(names []string) string {
	const few = 3
	if p.wide || len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
