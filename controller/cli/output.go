package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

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
	completions := cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc("output", completions) // It fails only for an undefined flag.
	return f
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

// isData reports whether the output is for programs to read, as opposed to text and tables.
func (f *format) isData() bool { return *f == "json" || *f == "yaml" }

func (f *format) Set(value string) error {
	if !slices.Contains(formats, value) {
		return errors.New("must be wide, json or yaml")
	}
	*f = format(value)
	return nil
}

// printData writes a value as JSON or YAML. output must be one of those two, since there is no function here to describe the value as text.
func (a *app) printData(output *format, value any) error { return a.print(output, value, nil) }

// print writes value as JSON or YAML. For the other formats it calls describe to write text and tables.
func (a *app) print(f *format, value any, describe func(*page)) error {
	if !f.isData() {
		coloured := isTerminal(a.stdout) && os.Getenv("NO_COLOR") == ""
		p := &page{out: bufio.NewWriter(a.stdout), wide: *f == "wide", coloured: coloured}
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

// encode returns a value as JSON or YAML. The bytes are valid until the next call, since a.yaml reuses its buffer.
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

// printList is [app.print] for a list that grows with the cluster. To save memory, it encodes one batch of items at a time.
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
		// Two YAML lists, written one after the other, are one list. In JSON, "[a]" and "[b]" must become "[a,b]": a comma
		// replaces the opening bracket of each batch but the first, and each batch but the last loses its closing bracket.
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

// progress shows a message with the elapsed time, until done is called. It does nothing unless stderr is a terminal.
func (a *app) progress(what string) (done func()) {
	if !isTerminal(a.stderr) {
		return func() {}
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		defer fmt.Fprint(a.stderr, "\r\x1b[K") // Erase the line.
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
