package compat

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// These read the help of both kinds of program: cobra's, and that of internal/program.
var (
	commandsSection = regexp.MustCompile(`(?m)^(?:Available )?Commands:\n((?:  .*\n)+)`)
	aliasesSection  = regexp.MustCompile(`(?m)^Aliases:\n  (.*)`)
	flagsSection    = regexp.MustCompile(`(?ms)^Flags:\n.*`)
	flagLine        = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--?[\w-]+)( \S+)?(?:\n +|  +)(.*)`)
	flagDefault     = regexp.MustCompile(`\(default .*\)$`)
)

// The manual sends its reader to the CLI's --help, and gives `nodefit-controller prune` the flags of the CLI's prune.
func TestCommandLine(t *testing.T) {
	release, working := trees(t)
	for _, command := range []string{"kubectl-nodefit", "nodefit-controller prune"} {
		compareOffers(commandLine(t, release, command), commandLine(t, working, command)).report(t)
	}
}

// A flag that the manual does not name is between the program and the chart.
func TestFlagsThatTheManualNames(t *testing.T) {
	release, working := trees(t)
	named := regexp.MustCompile(`\B--?[a-z][a-z-]*`).FindAllString(release.manual(t, "cli.md"), -1)
	for _, program := range []string{"nodefit-plugin", "nodefit-companion", "nodefit-controller", "nodefit-setup"} {
		flags := commandLine(t, release, program)
		for line := range flags {
			words := strings.Fields(line)
			if !slices.Contains(named, words[len(words)-1]) {
				delete(flags, line)
			}
		}
		compareOffers(flags, commandLine(t, working, program)).report(t)
	}
}

// commandLine returns the flags and aliases of a command, and those of all commands below it.
func commandLine(t *testing.T, tr tree, command string) offer {
	t.Helper()
	words := strings.Fields(command + " --help")
	help := output(t, tr.command(t, words[0], words[1:]...))
	found := parseHelp(command, help)
	if len(found) == 0 {
		t.Fatalf("cannot read the help of %s:\n%s", command, help)
	}
	if section := commandsSection.FindStringSubmatch(help); section != nil {
		for line := range strings.Lines(section[1]) {
			maps.Copy(found, commandLine(t, tr, command+" "+strings.Fields(line)[0]))
		}
	}
	return found
}

func parseHelp(command, help string) offer {
	found := offer{}
	if section := aliasesSection.FindStringSubmatch(help); section != nil {
		for alias := range strings.SplitSeq(section[1], ", ") {
			found[command+" as "+alias] = ""
		}
	}
	for _, match := range flagLine.FindAllStringSubmatch(flagsSection.FindString(help), -1) {
		short, name, placeholder, usage := match[1], match[2], match[3], match[4]
		kind := "a switch"
		if placeholder != "" {
			kind = "takes a value"
		}
		found[command+" "+name] = strings.TrimSpace(kind + " " + flagDefault.FindString(usage))
		if short != "" {
			found[command+" "+short] = name
		}
	}
	return found
}

func TestParseHelp(t *testing.T) {
	got := parseHelp("x", `Aliases:
  pod, po

Flags:
      --all             Include all (default true)
  -o, --output format   Output format
  --state-dir directory
      where state is (default /var/lib/x)
  --version
      print the version
`)
	want := offer{
		"x as pod": "", "x as po": "", "x --all": "a switch (default true)", "x --output": "takes a value", "x -o": "--output",
		"x --state-dir": "takes a value (default /var/lib/x)", "x --version": "a switch",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
