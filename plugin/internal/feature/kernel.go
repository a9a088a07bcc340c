package feature

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// maxKernelFile bounds the kernel's configuration and its lists of modules. The largest in use is a sixth of this size.
const maxKernelFile = 2 << 20

// kernelReaders lists the features of the kernel source. Each row has the feature's name, the changes to the host after which it is read
// again, and the function that reads it.
func kernelReaders() []featureReader {
	return []featureReader{
		{"kernel.version", host.ChangeSettings, readVersion},
		{"kernel.config", host.ChangeSettings, readKconfig},
		{"kernel.loadedmodule", host.ChangeModules, readLoadedModules},
		{"kernel.enabledmodule", host.ChangeModules, readEnabledModules},
		{"kernel.selinux", host.ChangeSettings, func(r *reading) Feature {
			enforcing, _ := r.reader.Number("/sys/fs/selinux/enforce")
			return r.enabledIf(enforcing == 1)
		}},
		{"kernel.kvm", host.ChangeModules, func(r *reading) Feature {
			return r.enabledIf(r.reader.Root.Exists("/sys/devices/virtual/misc/kvm"))
		}},
	}
}

// release returns what uname -r prints, or "".
func (r *reading) release() string {
	const file = "/proc/sys/kernel/osrelease"
	content, found := r.reader.File(4<<10, file)
	release := strings.TrimSpace(validText(content))
	if found && release == "" {
		r.reader.Fail(errors.New(file + " is empty"))
	}
	return release
}

func readVersion(r *reading) Feature {
	if release := r.release(); release != "" {
		return Feature{Attributes: parseVersion(release)}
	}
	return Feature{}
}

// parseVersion takes up to three numbers from the start of a release, whatever follows them:
// distributions print 6.12.74+deb13+1-amd64, 5.15.153.1-microsoft-standard-WSL2 and 6.6.30_1.
func parseVersion(release string) map[string]string {
	version := map[string]string{"full": strings.Trim(labelSafe(release), "-_.")}
	suffix := strings.TrimLeft(release, "0123456789.") // In 6.12.74+deb13, this is +deb13.
	major, rest, _ := strings.Cut(strings.TrimSuffix(release, suffix), ".")
	minor, rest, _ := strings.Cut(rest, ".")
	revision, _, _ := strings.Cut(rest, ".")
	if major != "" {
		version["major"], version["minor"], version["revision"] = major, minor, revision
	}
	return version
}

func readKconfig(r *reading) Feature {
	// Reuse the last value: the configuration is by far the largest feature, and cannot change while the kernel runs.
	if r.reusable.exists() { // The last read worked, and the settings are the same.
		return r.reusable
	}
	files := kconfigFiles(r.release())
	if file := r.options.Config.Sources.Kernel.KconfigFile; file != "" {
		files = append([]string{file}, files...)
	}
	// A failure matters only if no file can be read, so a separate Reader holds the first one until then. Fail ignores a missing file.
	attempts := r.reader.Root.Reader()
	for _, file := range files {
		data, err := r.reader.Root.ReadFile(file, maxKernelFile)
		if err != nil {
			attempts.Fail(err)
			continue
		}
		options, err := parseKconfig(data)
		if err == nil {
			return Feature{Attributes: options}
		}
		attempts.Fail(fmt.Errorf("read %s: %w", file, err))
	}
	r.reader.Fail(attempts.Err())
	return Feature{}
}

// kconfigFiles returns the places where distributions keep a kernel's configuration.
func kconfigFiles(release string) []string {
	return []string{
		"/proc/config.gz",
		"/usr/src/linux-" + release + "/.config",
		"/usr/src/linux-rt-" + release + "/.config",
		"/usr/src/linux/.config",
		"/usr/lib/modules/" + release + "/config",
		"/usr/lib/ostree-boot/config-" + release,
		"/usr/lib/kernel/config-" + release,
		"/usr/src/linux-headers-" + release + "/.config",
		"/lib/modules/" + release + "/build/.config",
		"/usr/src/linux-rt-headers-" + release + "/.config",
		"/boot/config-" + release,
	}
}

// parseKconfig returns the options that are set in a kernel's configuration, which may be gzipped.
func parseKconfig(data []byte) (map[string]string, error) {
	content := &io.LimitedReader{R: bytes.NewReader(data), N: maxKernelFile + 1} // N reaches 0 only if the text is too large.
	if bytes.HasPrefix(data, []byte("\x1f\x8b")) {                               // gzip's magic number
		unpacked, err := gzip.NewReader(content.R)
		if err != nil {
			return nil, err
		}
		content.R = unpacked // The limit now applies to the unpacked text.
	}
	options, lines := map[string]string{}, bufio.NewScanner(content)
	for lines.Scan() {
		if setting, isSet := bytes.CutPrefix(lines.Bytes(), []byte("CONFIG_")); isSet {
			if name, value, found := strings.Cut(validText(string(setting)), "="); found {
				options[name] = strings.Trim(value, `"`)
			}
		}
	}
	switch {
	case lines.Err() != nil:
		return nil, lines.Err()
	case content.N == 0:
		return nil, fmt.Errorf("larger than the limit of %d bytes", maxKernelFile)
	case len(options) == 0:
		return nil, errors.New("it sets no option")
	}
	return options, nil
}

func readLoadedModules(r *reading) Feature {
	if content, found := r.reader.File(maxKernelFile, "/proc/modules"); found {
		return flagsOf(parseModules(content))
	}
	return Feature{}
}

// readEnabledModules lists the modules that are loaded or built in.
func readEnabledModules(r *reading) Feature {
	loaded := readLoadedModules(r)
	list := "/lib/modules/" + r.release() + "/modules.builtin"
	if content, found := r.reader.File(maxKernelFile, list, "/usr"+list); found {
		return flagsOf(loaded.Flags, parseModules(content))
	}
	return loaded
}

// parseModules returns the names in /proc/modules, where each starts a line, or
// in modules.builtin, where each line is the path of a .ko file.
func parseModules(content string) (names []string) {
	for line := range strings.Lines(content) {
		if first, _, _ := strings.Cut(strings.TrimSpace(line), " "); first != "" {
			name := validText(strings.TrimSuffix(path.Base(first), ".ko"))
			names = append(names, strings.Clone(name)) // A substring would keep the whole file in memory.
		}
	}
	return names
}
