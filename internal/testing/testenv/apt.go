package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// This file downloads Debian packages for tests with the machine's apt-get, but without root and without touching the machine's own apt
// state. It finds out which Debian mirror the machine uses, and runs apt-get against that mirror with a private config.

// An archive is a mirror of Debian's packages, and the keys that must have signed its Release files.
type archive struct {
	uri     string
	keyring string // empty for the keys that apt trusts by default
}

// defaultArchive is for a machine with no Debian source. Ubuntu has the keyring in debian-archive-keyring.
var defaultArchive = archive{uri: "http://deb.debian.org/debian", keyring: "/usr/share/keyrings/debian-archive-keyring.gpg"}

// machineArchive returns the Debian archive in the machine's apt sources, or defaultArchive if they have none. `apt-get indextargets` lists
// the sources that match a filter, and the first filter with a match wins.
func machineArchive(ctx context.Context) (archive, error) {
	for _, filter := range [][]string{
		{"Origin: Debian", "Label: Debian"},
		// Before the first `apt-get update`, apt knows no origins. Debian's archive is then recognised by its suites.
		{"--no-release-info", "Release: bookworm-updates"},
		{"--no-release-info", "Release: trixie-updates"},
	} {
		args := append([]string{"indextargets", "--format", "$(REPO_URI) $(SOURCESENTRY)"}, filter...)
		out, err := exec.CommandContext(ctx, "apt-get", args...).Output()
		if err != nil {
			return archive{}, fmt.Errorf("apt-get indextargets: %w", err)
		}
		// A line is like: http://deb.debian.org/debian/ /etc/apt/sources.list:3
		first, _, _ := strings.Cut(string(out), "\n")
		if uri, entry, ok := strings.Cut(first, " "); ok {
			file, _, _ := strings.Cut(entry, ":")
			keyring, err := signedBy(file, uri)
			return archive{uri: uri, keyring: keyring}, err
		}
	}
	return defaultArchive, nil
}

// signedByOption captures the path in [signed-by=/path] or "Signed-By: /path", outside a comment.
var signedByOption = regexp.MustCompile(`(?im)^[^#\n]*signed-by[:=][ \t]*(/[^\s\]]+)`)

// signedBy returns the keyring that a sources file names for uri, if any. No apt command prints that option.
func signedBy(file, uri string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	separator := "\n"
	if filepath.Ext(file) == ".sources" { // In this format an entry is a paragraph, and not a line.
		separator = "\n\n"
	}
	for entry := range strings.SplitSeq(string(data), separator) {
		if option := signedByOption.FindStringSubmatch(entry); option != nil && strings.Contains(entry, strings.TrimSuffix(uri, "/")) {
			return option[1], nil
		}
	}
	return "", nil
}

// aptConfig keeps the machine's proxy settings, but not its sources, lists and hooks, so that apt needs no root and
// changes nothing outside one directory, its parameter. It requires signatures even where the machine's settings do not. The lines with
// #clear are commands to apt, and not comments.
const aptConfig = `Dir::State "%[1]s"; Dir::State::status "/dev/null"; Dir::Cache "%[1]s";
Dir::Etc::SourceList "%[1]s/sources.list"; Dir::Etc::SourceParts "/dev/null"; Debug::NoLocking "true";
Acquire::AllowInsecureRepositories "false"; APT::Get::AllowUnauthenticated "false"; APT::Update::Error-Mode "any";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
`

// aptGet runs an apt-get command in the directory dir, for a Debian release such as trixie. It first updates that release's lists of
// packages, which it keeps in the directory state.
// apt checks the signature of the Release file, and the sums that lead from there to each package.
func (a archive) aptGet(ctx context.Context, release, state, dir string, command ...string) error {
	options := "target=Packages arch=" + runtime.GOARCH
	if a.keyring != "" {
		options += " signed-by=" + a.keyring
	}
	config := filepath.Join(state, "apt.conf")
	if err := errors.Join(
		os.MkdirAll(filepath.Join(state, "lists", "partial"), 0o755),
		os.WriteFile(filepath.Join(state, "sources.list"), fmt.Appendf(nil, "deb [%s] %s %s main\n", options, a.uri, release), 0o644),
		os.WriteFile(config, fmt.Appendf(nil, aptConfig, state), 0o644),
	); err != nil {
		return err
	}
	for _, args := range [][]string{{"update"}, command} {
		cmd := exec.CommandContext(ctx, "apt-get", append([]string{"--quiet", "--config-file", config}, args...)...)
		cmd.Dir = dir
		if err := run(cmd); err != nil {
			return err
		}
	}
	return nil
}
