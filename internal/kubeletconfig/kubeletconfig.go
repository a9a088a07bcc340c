// Package kubeletconfig reads the policy and scope of the kubelet's topology manager from its flags and files.
package kubeletconfig

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Settings are the topology manager's policy and scope. The zero value means that they are unknown.
type Settings struct {
	Policy string
	Scope  string
}

// Complete fills in the kubelet's defaults, and rejects values that the kubelet would reject.
func (s Settings) Complete() (Settings, error) {
	s = s.Over(Settings{Policy: "none", Scope: "container"})
	if err := oneOf("policy", s.Policy, "none", "best-effort", "restricted", "single-numa-node"); err != nil {
		return Settings{}, err
	}
	if err := oneOf("scope", s.Scope, "container", "pod"); err != nil {
		return Settings{}, err
	}
	return s, nil
}

// Over returns s, with each unset field taken from base.
func (s Settings) Over(base Settings) Settings {
	if s.Policy == "" {
		s.Policy = base.Policy
	}
	if s.Scope == "" {
		s.Scope = base.Scope
	}
	return s
}

func oneOf(what, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("the topology manager's %s is %q, and not one of %s", what, value, strings.Join(allowed, ", "))
}

// Read reads the kubelet's --config file and then its --config-dir, and fills in the defaults. One of the two may be "".
func Read(file, dir string) (Settings, error) {
	paths, err := dropIns(dir)
	if err != nil {
		return Settings{}, err
	}
	if file != "" {
		paths = append([]string{file}, paths...)
	}
	if len(paths) == 0 {
		return Settings{}, fmt.Errorf("%s has no .conf file", dir)
	}
	var merged Settings
	for _, path := range paths {
		layer, err := readFile(path)
		if err != nil {
			return Settings{}, err
		}
		merged = layer.Over(merged)
	}
	return merged.Complete()
}

// dropIns returns the files below dir in the order in which the kubelet applies them.
func dropIns(dir string) (paths []string, err error) {
	if dir == "" {
		return nil, nil
	}
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(path) == ".conf" {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}

func readFile(path string) (Settings, error) {
	documents, err := yamlfile.ReadFile(path)
	if err != nil {
		return Settings{}, err
	}
	// Check the kind, or a kubeconfig (often called kubelet.conf) would be read as a config with default settings.
	if len(documents) == 0 || documents[0].Text("kind") != "KubeletConfiguration" {
		return Settings{}, fmt.Errorf("%s: is not a KubeletConfiguration", path)
	}
	settings := Settings{Policy: documents[0].Text("topologyManagerPolicy"), Scope: documents[0].Text("topologyManagerScope")}
	if _, err := settings.Complete(); err != nil { // Only validate: a default must not override an earlier file's value.
		return Settings{}, fmt.Errorf("%s: %w", path, err)
	}
	return settings, nil
}
