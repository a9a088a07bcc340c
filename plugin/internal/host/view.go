package host

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nodefit/nodefit/internal/fswatch"
)

// View is a snapshot of the host. It reads each thing once, on first use, so that its answers agree with each other. It also records the
// directory entries that those answers depend on, so that the caller can watch them with inotify: see [View.Watches].
type View struct {
	// The Inventory reads the hardware in sysfs, and outlasts the View.
	*Inventory
	// allowed and cdiKinds limit what policies may hand out.
	allowed  allowedPaths
	cdiKinds []string
	// files and globs cache the answers of [View.File] and [View.Glob].
	files map[string]File
	globs map[string][]File
	// watched has, for each directory, the set of globs for the entries that the answers depend on.
	watched map[string]map[string]bool
	// usesMounts is true once an answer depends on the mount table.
	usesMounts bool
	// transient lists the cached files that a change on USB could affect. [View.Renew] forgets them.
	transient []string
	// contents maps a volume's sysfs directory to what is on the volume.
	contents map[string]Content
	// runtimeSysfs is the path at which the container runtime sees the host's sysfs, or "" if it does not.
	runtimeSysfs string
	// devDirs caches the directories in /dev that have been looked up, since hundreds of files may share one.
	devDirs map[string]fs.FileInfo
}

// View returns a new View, which refuses any file outside allowPaths, and any CDI spec whose kind is not among allowCDIKinds.
func (i *Inventory) View(allowPaths []string, allowCDIKinds ...string) *View {
	v := &View{
		Inventory: i, cdiKinds: allowCDIKinds, files: map[string]File{}, globs: map[string][]File{}, watched: map[string]map[string]bool{},
		contents: map[string]Content{}, devDirs: map[string]fs.FileInfo{},
	}
	for _, p := range allowPaths {
		v.allowed = append(v.allowed, v.follow(p).path) // An allowed path need not exist yet.
	}
	// The container runtime sees the real sysfs. It sees a test's made-up sysfs only if the test has put that among the allowed paths.
	if dir, _ := i.root.Resolve("/sys"); i.root.hasRealSysfs() || v.allowed.contains(dir) {
		v.runtimeSysfs = dir
	}
	return v
}

// Renew prepares the View for another sync, more cheaply than making a new one. Call it only if no bus but USB can have changed. It keeps
// the watches, and what a server has hundreds of: the device files of other buses, and what udev has found on disks.
func (v *View) Renew() {
	for _, name := range v.transient {
		delete(v.files, name)
	}
	v.transient, v.usesMounts = nil, false
	clear(v.globs)
	clear(v.devDirs)
}

// outlastsUSB reports whether the description of a file stays true whatever happens on USB. It does for a device file that sysfs places
// outside USB. It does not for a file whose number sysfs lacks, since the next USB device may get that number.
func (f *File) outlastsUSB() bool {
	// A file's Name differs from its Path if it was reached through a symlink, which udev may change.
	isPlainDevice := f.Refusal == "" && f.IsDevice() && f.Name == f.Path && within(f.Path, "/dev")
	return isPlainDevice && f.SysPath != "" && !strings.Contains(f.SysPath, "/usb")
}

// Watches returns the directory entries on which the answers so far depend.
func (v *View) Watches() []fswatch.Dir {
	var dirs []fswatch.Dir
	for _, dir := range slices.Sorted(maps.Keys(v.watched)) {
		watch := fswatch.Dir{Path: v.root.Local(dir)}
		if names := v.watched[dir]; !names["*"] { // A Dir without Names stands for all entries.
			watch.Names = slices.Sorted(maps.Keys(names))
		}
		dirs = append(dirs, watch)
	}
	return dirs
}

// watch records that an answer depends on the entries of dir that match a glob.
func (v *View) watch(dir, glob string) {
	const maxNames = 32 // Beyond this, matching costs more than a needless sync.
	switch globs := v.watched[dir]; {
	case globs["*"]: // The whole directory is watched already.
	case globs == nil:
		v.watched[dir] = map[string]bool{glob: true}
	case len(globs) < maxNames:
		globs[glob] = true
	case !globs[glob]: // One more glob would be too many, so watch the whole directory.
		globs["*"] = true
	}
}

func (v *View) watchAll(dirs ...string) {
	for _, dir := range dirs {
		v.watch(dir, "*")
	}
}

// USB is [Inventory.USB], and also watches the directories in /dev and /sys where USB devices appear. Uevents do not
// reach every container, and they come before udev has made the files.
func (v *View) USB() ([]USBDevice, error) {
	v.watchAll(usbBus, netClass, "/dev", "/dev/input", "/dev/snd")
	buses, _ := v.root.Reader().List("/dev/bus/usb")
	for _, bus := range append(buses, ".") { // "." is /dev/bus/usb itself, where a new bus appears.
		v.watchAll(path.Join("/dev/bus/usb", bus))
	}
	return v.Inventory.USB()
}

// PCI is [Inventory.PCI], and watches as [View.USB] does.
func (v *View) PCI() ([]PCIFunction, error) {
	v.watchAll(pciBus, "/dev", "/dev/accel", "/dev/dri", "/dev/infiniband", "/dev/vfio")
	return v.Inventory.PCI()
}

// RuntimeSysfs returns the path at which the container runtime sees the host's sysfs, or "" if it does not. The plugin gives the runtime
// paths that lead through the hardware's directory in sysfs, because those stop resolving when the hardware goes.
func (v *View) RuntimeSysfs() string { return v.runtimeSysfs }

// File describes what is at a path, which is not a glob.
func (v *View) File(name string) File {
	file, known := v.files[name]
	if !known {
		file = v.readFile(name)
		v.files[name] = file
		if !file.outlastsUSB() {
			v.transient = append(v.transient, name)
		}
	}
	return file
}

func (v *View) readFile(name string) File {
	resolved := v.resolve(name)
	file := File{Name: name, Path: resolved.path}
	if resolved.err == nil {
		resolved.err = v.root.statFile(&file)
	}
	switch {
	case !v.allowed.contains(resolved.path):
		file.Refusal = v.allowed.refusal(name, resolved.path)
	case IsAbsent(resolved.err):
		file.Missing, file.Refusal = true, name+" does not exist"
	case resolved.err != nil:
		file.Refusal = resolved.err.Error()
	case resolved.unsafeDir != "":
		file.Refusal = fmt.Sprintf("%s is reached through %s, where any user can replace it", name, resolved.unsafeDir)
	case !utf8.ValidString(name + resolved.path):
		file.Refusal = fmt.Sprintf("%q is not valid UTF-8, which the kubelet requires", name)
	}
	return file
}

// resolution is the result of following a path's symlinks.
type resolution struct {
	path string
	err  error
	// entries lists each path that was looked up on the way, such as /dev and /dev/fuse.
	// worldWritable lists the entries that are directories in which any user can make files.
	entries, worldWritable []string
	// unsafeDir is a world-writable directory on the way that lies within the allowed paths, such as /dev/shm. Any user could swap an
	// entry in it for a symlink after the check.
	unsafeDir string
}

// resolve follows a path on which an answer will depend. So it also watches each entry on the way, and looks for an unsafe directory.
func (v *View) resolve(name string) resolution {
	r := v.follow(name)
	for _, entry := range r.entries {
		dir := path.Dir(entry)
		v.watch(dir, fswatch.Literal(path.Base(entry)))
		if slices.Contains(r.worldWritable, dir) && v.allowed.contains(dir) {
			r.unsafeDir = dir
		}
	}
	return r
}

// follow follows the symlinks of a path, and watches nothing. A path outside /dev gets a timeout, since it may be on a network file system
// that hangs. That read may outlast the call, so it must not use the View's cache.
func (v *View) follow(name string) resolution {
	if within(name, "/dev") {
		return v.root.trace(name, v.lookUpInDev)
	}
	r, err := TimedRead(v.Inventory, "the path", name, func(reader Reader) resolution {
		return reader.Root.trace(name, reader.Root.lookUp)
	})
	if err != nil {
		return resolution{path: name, err: err}
	}
	return r
}

// trace is [Root.Resolve], but also notes each entry on the way. lookUp does the lstat of one entry.
func (r Root) trace(name string, lookUp func(entry string) (fs.FileInfo, error)) (result resolution) {
	result.path, result.err = r.walk(name, func(entry string) (fs.FileInfo, error) {
		info, err := lookUp(entry)
		result.entries = append(result.entries, entry)
		if isWorldWritable := err == nil && info.IsDir() && info.Mode()&0o002 != 0; isWorldWritable {
			result.worldWritable = append(result.worldWritable, entry)
		}
		return info, err
	})
	return result
}

func (v *View) lookUpInDev(entry string) (fs.FileInfo, error) {
	if info, known := v.devDirs[entry]; known {
		return info, nil
	}
	info, err := v.root.lookUp(entry)
	if err == nil && info.IsDir() {
		v.devDirs[entry] = info
	}
	return info, err
}
