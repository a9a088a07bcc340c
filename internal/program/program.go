// Package program is what nodefit's long-running programs have in common: flags,
// logs, signals and exit codes.
package program

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/internal/version"
)

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
)

// Func is the body of a program. It returns when ctx ends.
type Func func(ctx context.Context, args []string, stdout, stderr io.Writer) error

// errDone says that a flag such as --help has done all that was asked.
var errDone = errors.New("nothing more to do")

// UsageError is a mistake on the command line.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() + " (see --help)" }
func (e UsageError) Unwrap() error { return e.Err }

// Main runs a program until SIGINT or SIGTERM, and returns its exit code.
func Main(name string, run Func) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	if err == nil || errors.Is(err, errDone) {
		return 0
	}
	for line := range strings.SplitSeq(name+": "+err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, text.Printable(line)) // The error may quote a file name or a server's reply.
	}
	if _, usage := errors.AsType[UsageError](err); usage {
		return exitUsage
	}
	return exitFailure
}

// Flags is a command line with --help, --version and --log-level.
type Flags struct {
	*flag.FlagSet
	// Level is the value of --log-level. Loggers follow later changes to it.
	Level slog.LevelVar

	about   string
	version bool
}

// NewFlags returns the flags of the command called name; about is the first text of its help.
func NewFlags(name, about string) *Flags {
	f := &Flags{FlagSet: flag.NewFlagSet(name, flag.ContinueOnError), about: about}
	f.SetOutput(io.Discard)
	f.Usage = func() {}
	f.BoolVar(&f.version, "version", false, "print the version and exit")
	f.TextVar(&f.Level, "log-level", new(slog.LevelVar), "`level` of logging: debug, info, warn or error")
	return f
}

// Parse reads args. On any error the caller should return it to [Main].
func (f *Flags) Parse(args []string, stdout io.Writer) error {
	switch err := f.FlagSet.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		f.help(stdout)
		return errDone
	case err != nil:
		return UsageError{err}
	case f.version:
		fmt.Fprintln(stdout, f.Name(), version.String())
		return errDone
	case f.NArg() > 0:
		return UsageError{fmt.Errorf("unexpected argument %q", f.Arg(0))}
	}
	return nil
}

// Logger returns a logger at the chosen level. It quotes what is not plain text.
func (f *Flags) Logger(stderr io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: &f.Level}))
}

func (f *Flags) help(out io.Writer) {
	fmt.Fprintf(out, "Usage: %s [flags]\n\n%s\n\nFlags:\n", f.Name(), f.about)
	f.VisitAll(func(fl *flag.Flag) {
		value, usage := flag.UnquoteUsage(fl)
		if fl.DefValue != "" && fl.DefValue != "false" {
			usage += " (default " + fl.DefValue + ")"
		}
		dashes := "--"
		if len(fl.Name) == 1 {
			dashes = "-"
		}
		fmt.Fprintf(out, "  %s\n      %s\n", strings.TrimSpace(dashes+fl.Name+" "+value), usage)
	})
}
