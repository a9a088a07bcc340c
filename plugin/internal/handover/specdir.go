package handover

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/nodefit/nodefit/internal/statefile"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

const (
	// specVersion is the oldest CDI version that has hostPath, and so the one that most runtimes read.
	specVersion = "0.5.0"

	// A spec's name is device-<token> for a holder that Allocate made, where the token identifies the holder, and claim-<UID> for a
	// ResourceClaim. Its file is <specPrefix><name>.json.
	devicePrefix = "device-"
	claimPrefix  = "claim-"
)

// specPath returns the path of one of the plugin's files in the CDI directory. A runtime reads only those that end in .json or .yaml.
func (w *Writer) specPath(name string) string {
	return filepath.Join(w.CDIDir, w.specPrefix()+name)
}

func (w *Writer) specPrefix() string { return host.OwnCDIPrefix + w.Plugin.Name() + "-" }

// syncSpecs writes the CDI specs for the deliveries, each of which lists one holder's device files, and removes the plugin's other specs.
// It spares the spec of a holder that Allocate has made during this sync, which isNew recognizes by its token. It returns the first error.
func (w *Writer) syncSpecs(deliveries []ledger.Delivery, isNew func(token string) bool) (first error) {
	wanted := w.specsOf(deliveries)    // by name
	entries, _ := os.ReadDir(w.CDIDir) // Many nodes have no such directory.
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), w.specPrefix())
		name, isSpec := strings.CutSuffix(rest, ".json")
		if !ours || !isSpec {
			continue
		}
		token := strings.TrimPrefix(name, devicePrefix) // A claim's name stays whole, and matches no token.
		if wanted[name] == nil && !isNew(token) {
			first = cmp.Or(first, host.Remove(filepath.Join(w.CDIDir, entry.Name())))
		}
	}
	for name, spec := range wanted {
		first = cmp.Or(first, w.writeSpec(name, spec))
	}
	return first
}

func (w *Writer) writeSpec(name string, spec *specs.Spec) error {
	path := w.specPath(name + ".json")
	content, _ := json.Marshal(spec) // Plain data cannot fail.
	err := statefile.Replace(path, escapeForYAML(content), 0o644)
	if err != nil {
		_ = host.Remove(path) // The old content may lead to other hardware by now.
	}
	return err
}

// escapeForYAML escapes the characters that JSON may have as they are, and that YAML refuses or takes for a line break.
// Runtimes read every spec with a YAML parser, so one such character in a serial number or a path would void the file.
func escapeForYAML(content []byte) []byte {
	escaped := make([]byte, 0, len(content))
	for _, r := range string(content) {
		if r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}
