package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nodefit/nodefit/internal/text"
)

// format is the value of --output. It is empty for a table.
type format string

var formats = []string{"wide", "json", "yaml"}

func addOutputFlag(cmd *cobra.Command) *format {
	f := new(format)
	cmd.Flags().VarP(f, "output", "o", "Output format: wide, json or yaml")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)) // It fails only for an undefined flag.
	return f
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) isData() bool { return *f == "json" || *f == "yaml" }

func (f *format) Set(value string) error {
	if !slices.Contains(formats, value) {
		return errors.New("must be wide, json or yaml")
	}
	*f = format(value)
	return nil
}

// print writes value as JSON or YAML. For the other formats it calls describe to write text and tables.
func (a *app) print(f *format, value any, describe func(*page)) error {
	if !f.isData() {
		p := &page{out: bufio.NewWriter(a.stdout), wide: *f == "wide", coloured: isTerminal(a.stdout) && os.Getenv("NO_COLOR") == ""}
		describe(p)
		p.endTable()
		return p.out.Flush()
	}
	data, err := a.encode(f, value)
	if err != nil {
		return err
	}
	_, err = a.stdout.Write(data)
	return err
}

// encode returns a value as JSON or YAML. The bytes are valid until the next call.
func (a *app) encode(f *format, value any) ([]byte, error) {
	if *f == "yaml" {
		data, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		return a.yaml.Convert(text.PrintableJSON(data))
	}
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return nil, err
	}
	return append(text.PrintableJSON(data), '\n'), nil
}

// printList is [app.print] for a list that grows with the cluster. It encodes a few items at a time.
func printList[T any](a *app, f *format, items []T, describe func(*page)) error {
	const batch = 100
	if !f.isData() || len(items) <= batch {
		return a.print(f, items, describe)
	}
	for first := 0; first < len(items); first += batch {
		end := min(first+batch, len(items))
		data, err := a.encode(f, items[first:end])
		if err != nil {
			return err
		}
		// Lists in YAML join by themselves. In JSON, the brackets between two batches become a comma.
		if *f == "json" && first > 0 {
			data[0] = ','
		}
		if *f == "json" && end < len(items) {
			data = bytes.TrimSuffix(data, []byte("\n]\n"))
		}
		if _, err := a.stdout.Write(data); err != nil {
			return err
		}
	}
	return nil
}

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func (a *app) warn(format string, args ...any) {
	fmt.Fprintln(a.stderr, "Warning:", text.Printable(fmt.Sprintf(format, args...)))
}

// progress shows what, with the elapsed time, until done is called. It does nothing unless stderr is a terminal.
func (a *app) progress(what string) (done func()) {
	if !isTerminal(a.stderr) {
		return func() {}
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		defer fmt.Fprint(a.stderr, "\r\x1b[K")
		for seconds := 1; ; seconds++ {
			select {
			case <-stop:
				return
			case <-time.After(time.Second):
				fmt.Fprintf(a.stderr, "\r%s... %ds", what, seconds)
			}
		}
	}()
	return func() { close(stop); <-stopped }
}

// colour is the ANSI code that colours a line on a terminal.
type colour string

const (
	plain   colour = ""
	good    colour = "32"
	bad     colour = "31"
	notable colour = "33"
)

// page writes lines and tables. It escapes control characters in all that it is given.
type page struct {
	out            *bufio.Writer // It keeps the first error.
	wide, coloured bool

	rows    []string // with a tab between cells
	colours []colour
	widths  []int
}

func (p *page) write(t colour, line string) {
	if p.coloured && t != plain {
		line = "\x1b[" + string(t) + "m" + line + "\x1b[0m"
	}
	fmt.Fprintln(p.out, line)
}

// line ends any table, and writes one line.
func (p *page) line(t colour, format string, args ...any) {
	p.endTable()
	p.write(t, text.Printable(fmt.Sprintf(format, args...)))
}

// row adds a row to the current table, which ends at the next call of line. The first row is the heading.
func (p *page) row(t colour, cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = cmp.Or(text.Printable(cell), "-")
		if i == len(p.widths) {
			p.widths = append(p.widths, 0)
		}
		p.widths[i] = max(p.widths[i], utf8.RuneCountInString(row[i]))
	}
	p.rows, p.colours = append(p.rows, strings.Join(row, "\t")), append(p.colours, t)
}

// endTable aligns the rows itself, because tabwriter would take several times their memory.
func (p *page) endTable() {
	const gap = 3
	var line []byte
	for n, row := range p.rows {
		line = line[:0]
		for _, width := range p.widths {
			cell, rest, more := strings.Cut(row, "\t")
			line, row = append(line, cell...), rest
			if !more {
				break
			}
			line = append(line, strings.Repeat(" ", width-utf8.RuneCountInString(cell)+gap)...)
		}
		p.write(p.colours[n], string(line))
	}
	p.rows, p.colours, p.widths = nil, nil, nil
}

// shortList joins names: all of them with -o wide, and otherwise the first few.
func (p *page) shortList(names []string) string {
	const few = 3
	if p.wide || len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
