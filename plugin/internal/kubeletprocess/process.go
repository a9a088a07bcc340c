// Package kubeletprocess finds the running kubelet in /proc, and reads its settings.
package kubeletprocess

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/nodefit/nodefit/internal/kubeletconfig"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Process reads the topology manager's settings from the running kubelet's command line, and from the files that it names.
type Process struct {
	// ProcDir is the path of the host's /proc, and RootDir is the path of the kubelet's --root-dir.
	ProcDir, RootDir string

	// dir is the kubelet's directory in ProcDir, such as /proc/812, when it was last found.
	dir string
	// socketAtSearch is the kubelet's pod-resources socket as it was at the last search of all processes. Each start of the kubelet
	// makes a new socket.
	socketAtSearch os.FileInfo
}

// Settings reads the kubelet's flags, and takes what they leave unset from the config files that they name. If the kubelet's process
// cannot be seen, as under k3s, Settings reads config.yaml in the root directory.
func (p *Process) Settings() (kubeletconfig.Settings, error) {
	flags, found := p.find()
	if !found {
		return kubeletconfig.Read(filepath.Join(p.RootDir, "config.yaml"), "" /* no --config-dir */)
	}
	var files kubeletconfig.Settings
	if flags["config"] != "" || flags["config-dir"] != "" {
		var err error
		if files, err = kubeletconfig.Read(inProcess(p.dir, flags["config"]), inProcess(p.dir, flags["config-dir"])); err != nil {
			return kubeletconfig.Settings{}, err
		}
	}
	fromFlags := kubeletconfig.Settings{Policy: flags["topology-manager-policy"], Scope: flags["topology-manager-scope"]}
	return fromFlags.Over(files).Complete() // Complete fills in the kubelet's defaults, and rejects unknown values.
}

// find returns the kubelet's flags by name, or false if its process cannot be seen. It searches all processes only once for each start of
// the kubelet.
func (p *Process) find() (map[string]string, bool) {
	if flags, found := p.flagsOf(p.dir); found {
		return flags, true
	}
	socket, err := os.Stat(filepath.Join(p.RootDir, "pod-resources", "kubelet.sock"))
	alreadySearched := err == nil && p.socketAtSearch != nil && socket.ModTime().Equal(p.socketAtSearch.ModTime())
	if alreadySearched {
		return nil, false
	}
	p.socketAtSearch = socket
	dirs, _ := filepath.Glob(filepath.Join(p.ProcDir, "[0-9]*")) // Glob fails only for a malformed pattern.
	for _, dir := range dirs {
		if flags, found := p.flagsOf(dir); found {
			p.dir = dir
			return flags, true
		}
	}
	return nil, false
}

// flagsOf returns the flags of the process at a directory of /proc, and whether it is the node's kubelet. The name is not enough,
// since a pod can run a program called kubelet. So the process's --root-dir must also be the same directory as RootDir.
func (p *Process) flagsOf(dir string) (map[string]string, bool) {
	// Check comm first: unlike cmdline, it can be read while the process is stuck.
	if name, _ := os.ReadFile(dir + "/comm"); string(name) != "kubelet\n" {
		return nil, false
	}
	line, _ := os.ReadFile(dir + "/cmdline") // A process that has just ended fails the check of its root directory below.
	flags := parseFlags(strings.Split(string(line), "\x00"))
	itsRoot, itsErr := os.Stat(inProcess(dir, cmp.Or(flags["root-dir"], "/var/lib/kubelet")))
	ourRoot, ourErr := os.Stat(p.RootDir)
	return flags, itsErr == nil && ourErr == nil && os.SameFile(itsRoot, ourRoot)
}

// parseFlags returns the values of --name=value and --name value. Like the kubelet, it reads _ in a name as -, and lets the last value of a
// flag win.
func parseFlags(args []string) map[string]string {
	flags := map[string]string{}
	for i, arg := range args {
		if flag, isFlag := strings.CutPrefix(arg, "--"); isFlag {
			name, value, hasValue := strings.Cut(flag, "=")
			if !hasValue && i+1 < len(args) {
				value = args[i+1]
			}
			flags[strings.ReplaceAll(name, "_", "-")] = value
		}
	}
	return flags
}

// inProcess returns the path at which we can open a file that another process names. dir is that process's directory in /proc, so
// /etc/k.yaml gives /proc/812/root/etc/k.yaml. An empty file name gives "".
func inProcess(dir, file string) string {
	switch {
	case file == "":
		return ""
	case path.IsAbs(file):
		// The kernel would follow a symlink such as /var/lib/kubelet -> /data/kubelet in our own root, not in the process's.
		root := host.Root(dir + "/root")
		resolved, _ := root.Resolve(file) // If it fails, so does the caller's use of the path.
		return root.Local(resolved)
	}
	return dir + "/cwd/" + file
}
