package host

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/fswatch"
)

// maxMatches bounds what one glob may match, at each of its levels.
const maxMatches = 8192

// FileType is the type of a file.
type FileType string

// The types. A container runtime takes all but Regular as a device.
const (
	Char      FileType = "char"
	Block     FileType = "block"
	FIFO      FileType = "fifo"
	Directory FileType = "directory"
	Regular   FileType = "file"
)

// File is whatever a path in a policy leads to, usually a device file.
type File struct {
	// Name is the path that was asked for, or that a glob matched.
	Name string
	// Path is Name with its symlinks resolved.
	Path string
	// Missing is true if there is nothing there.
	Missing bool
	// Refusal says why it may not be handed out, if so. It is set if Missing is.
	Refusal string

	Type         FileType
	Major, Minor uint32
	Group, Mode  uint32
	Inode        uint64
	// SysPath is where /sys/dev/{char,block}/<major>:<minor> points, if anywhere.
	SysPath string
}

// Origin tells a file from any other that has its path and number, before or after it.
type Origin struct {
	Path  string
	Inode uint64
}

// Origin returns the file's Origin.
func (f File) Origin() Origin { return Origin{f.Path, f.Inode} }

// StillHas reports whether a file is still there.
func (r Root) StillHas(file Origin) bool {
	var stat unix.Stat_t
	return unix.Lstat(r.Local(file.Path), &stat) == nil && stat.Ino == file.Inode
}

// View is a snapshot of the host. It reads each thing once, on first use, so that its
// answers agree with each other. It records the directory entries that they depend on.
type View struct {
	*Inventory
	allowed    allowedPaths
	cdiKinds   []string
	files      map[string]File
	globs      map[string][]File
	watched    map[string]map[string]bool // directory, then glob
	usesMounts bool
	// passing has the names of the files that [View.Renew] forgets.
	passing []string
	// contents has what is on each volume, by its sysfs directory.
	contents map[string]Content
	// runtimeSysfs is that of [View.RuntimeSysfs].
	runtimeSysfs string
	// devDirs has the directories in /dev that have been looked up, since hundreds of files may share one.
	devDirs map[string]fs.FileInfo
}

// View returns a new View, which refuses any file outside the allowed paths, and any other kind of CDI spec than those given.
func (i *Inventory) View(allowPaths []string, allowCDIKinds ...string) *View {
	v := &View{
		Inventory: i, cdiKinds: allowCDIKinds, files: map[string]File{}, globs: map[string][]File{}, watched: map[string]map[string]bool{},
		contents: map[string]Content{}, devDirs: map[string]fs.FileInfo{},
	}
	for _, p := range allowPaths {
		v.allowed = append(v.allowed, v.walk(p).path) // One that does not exist yet is fine.
	}
	if dir, _ := i.root.Resolve("/sys"); i.root.live() || v.allowed.contains(dir) {
		v.runtimeSysfs = dir
	}
	return v
}

// Renew makes the View one of the host as it is now, provided that its watches have shown no change but on USB. It keeps
// only what a server has hundreds of: the device files of other buses, and what udev has found on disks.
func (v *View) Renew() {
	for _, name := range v.passing {
		delete(v.files, name)
	}
	v.passing, v.usesMounts = nil, false
	clear(v.globs)
	clear(v.devDirs)
}

// outlastsUSB reports whether a file stays as it is whatever happens on USB.
func (f *File) outlastsUSB() bool {
	isPlainDevice := f.Refusal == "" && f.IsDevice() && f.Name == f.Path && within(f.Path, "/dev")
	return isPlainDevice && !isUSBName(f.Path) && !strings.Contains(f.SysPath, "/usb")
}

// Watches returns the directory entries on which the answers so far depend.
func (v *View) Watches() []fswatch.Dir {
	var dirs []fswatch.Dir
	for _, dir := range slices.Sorted(maps.Keys(v.watched)) {
		watch := fswatch.Dir{Path: v.root.Local(dir)}
		if names := v.watched[dir]; !names["*"] {
			watch.Names = slices.Sorted(maps.Keys(names))
		}
		dirs = append(dirs, watch)
	}
	return dirs
}

func (v *View) watch(dir, glob string) {
	const maxNames = 32 // Beyond this, matching costs more than a needless sync.
	switch globs := v.watched[dir]; {
	case globs["*"]:
	case globs == nil:
		v.watched[dir] = map[string]bool{glob: true}
	case len(globs) < maxNames:
		globs[glob] = true
	case !globs[glob]:
		globs["*"] = true
	}
}

// USB is [Inventory.USB], and also watches the directories of USB device files. Uevents do not
// reach every container, and they come before udev has made the files.
func (v *View) USB() ([]USBDevice, error) {
	v.watchAll(usbBus, netClass, "/dev", "/dev/input", "/dev/snd")
	buses, _ := v.root.Reader().List("/dev/bus/usb")
	for _, bus := range append(buses, ".") {
		v.watchAll(path.Join("/dev/bus/usb", bus))
	}
	return v.Inventory.USB()
}

// PCI is [Inventory.PCI], and watches as [View.USB] does.
func (v *View) PCI() ([]PCIFunction, error) {
	v.watchAll(pciBus, "/dev", "/dev/accel", "/dev/dri", "/dev/infiniband", "/dev/vfio")
	return v.Inventory.PCI()
}

// RuntimeSysfs returns where the container runtime finds the host's sysfs, or "" if it may not.
// A copy of sysfs counts only within the allowed paths.
func (v *View) RuntimeSysfs() string { return v.runtimeSysfs }

func (v *View) watchAll(dirs ...string) {
	for _, dir := range dirs {
		v.watch(dir, "*")
	}
}

type resolution struct {
	path string
	err  error
	// entries are those that were looked up on the way, and worldWritable the directories
	// among them in which any user can make files.
	entries, worldWritable []string
	// open is an allowed directory on the way in which any user could swap an
	// entry for a symlink after we have checked it, such as /dev/shm.
	open string
}

// walk resolves a path. One outside /dev may be on a network file system, and hang.
func (v *View) walk(name string) resolution {
	walk := func(root Root, lookUp func(entry string) (fs.FileInfo, error)) (r resolution) {
		r.path, r.err = root.walk(name, func(entry string) (fs.FileInfo, error) {
			info, err := lookUp(entry)
			r.entries = append(r.entries, entry)
			if err == nil && info.IsDir() && info.Mode()&0o002 != 0 {
				r.worldWritable = append(r.worldWritable, entry)
			}
			return info, err
		})
		return r
	}
	if within(name, "/dev") {
		return walk(v.root, v.lookUpInDev)
	}
	r, err := TimedRead(v.Inventory, "the path", name, func(reader Reader) resolution { return walk(reader.Root, reader.Root.lookUp) })
	if err != nil {
		return resolution{path: name, err: err}
	}
	return r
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

// resolve is walk, and also watches the entries on the way.
func (v *View) resolve(name string) resolution {
	r := v.walk(name)
	for _, entry := range r.entries {
		dir := path.Dir(entry)
		v.watch(dir, fswatch.Literal(path.Base(entry)))
		if slices.Contains(r.worldWritable, dir) && v.allowed.contains(dir) {
			r.open = dir
		}
	}
	return r
}

// File describes what is at the plain path name.
func (v *View) File(name string) File {
	file, known := v.files[name]
	if !known {
		file = v.readFile(name)
		v.files[name] = file
		if !file.outlastsUSB() {
			v.passing = append(v.passing, name)
		}
	}
	return file
}

func (v *View) readFile(name string) File {
	r := v.resolve(name)
	file := File{Name: name, Path: r.path}
	if r.err == nil {
		r.err = v.root.describe(&file)
	}
	switch {
	case !v.allowed.contains(r.path):
		file.Refusal = v.allowed.refusal(name, r.path)
	case IsAbsent(r.err):
		file.Missing, file.Refusal = true, name+" does not exist"
	case r.err != nil:
		file.Refusal = r.err.Error()
	case r.open != "":
		file.Refusal = fmt.Sprintf("%s is reached through %s, where any user can replace it", name, r.open)
	case !utf8.ValidString(name + r.path):
		file.Refusal = fmt.Sprintf("%q is not valid UTF-8, which the kubelet requires", name)
	}
	return file
}

func (r Root) describe(file *File) error {
	var stat unix.Stat_t
	if err := unix.Lstat(r.Local(file.Path), &stat); err != nil {
		return pathError("look up", file.Path, err)
	}
	file.Group, file.Mode, file.Inode = stat.Gid, stat.Mode&0o777, stat.Ino
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFCHR:
		file.Type = Char
	case unix.S_IFBLK:
		file.Type = Block
	case unix.S_IFIFO:
		file.Type = FIFO
	case unix.S_IFDIR:
		file.Type = Directory
	default:
		file.Type = Regular
	}
	if file.Type != Char && file.Type != Block {
		return nil
	}
	file.Major, file.Minor = unix.Major(stat.Rdev), unix.Minor(stat.Rdev)
	file.SysPath = r.SysPathOf(file.Type, file.Major, file.Minor)
	// The kernel removes a device file before its sysfs entry. A file that is being removed must
	// not pass for one that has no hardware, and be given another ID.
	if file.SysPath == "" && !r.Exists(file.Path) {
		return pathError("look up", file.Path, unix.ENOENT)
	}
	return nil
}

// SysPathOf returns the sysfs directory of whatever has a device number now, or "".
func (r Root) SysPathOf(t FileType, major, minor uint32) string {
	return r.Link(fmt.Sprintf("/sys/dev/%s/%d:%d", t, major, minor))
}

// Contents returns the device files that a container runtime finds in a directory. It goes as deep as
// /dev/bus/usb/001/002 is below /dev/bus. Runtimes skip symlinks, so those that lead to
// device files outside the directory are returned apart.
func (v *View) Contents(dir File) (files, links []File) {
	for _, pattern := range []string{"/*", "/*/*", "/*/*/*"} {
		deeper := false
		for _, file := range v.Glob(fswatch.Literal(dir.Path) + pattern) {
			switch {
			case file.Refusal != "":
			case file.Type != Char && file.Type != Block:
				deeper = deeper || file.Type == Directory && file.Path == file.Name
			case file.Path == file.Name:
				files = append(files, file)
			case !within(file.Path, dir.Path):
				links = append(links, file)
			}
		}
		if !deeper {
			break
		}
	}
	return files, links
}

// Glob returns what exists of a path or glob, in natural order.
func (v *View) Glob(pattern string) []File {
	files, known := v.globs[pattern]
	if known {
		return files
	}
	names := []string{"/"}
	for part := range strings.SplitSeq(path.Clean(pattern)[1:], "/") {
		names = v.expand(names, part)
		if len(names) > maxMatches {
			names, files = nil, []File{{Name: pattern, Refusal: fmt.Sprintf("%s has more than %d matches", pattern, maxMatches)}}
		}
	}
	for _, name := range names {
		if file := v.File(name); !file.Missing {
			files = append(files, file)
		}
	}
	v.globs[pattern] = files
	return files
}

// expand returns the entries of dirs that match one element of a glob.
func (v *View) expand(dirs []string, part string) (names []string) {
	for _, dir := range dirs {
		if !policy.IsGlob(part) {
			names = append(names, path.Join(dir, part))
			continue
		}
		r := v.resolve(dir)
		if r.err != nil || !v.allowed.reachableFrom(r.path) {
			continue
		}
		reader := v.root.Reader()
		entries, found := reader.List(r.path)
		if found || reader.Err() != nil {
			v.watch(r.path, part)
		}
		for _, entry := range entries {
			if matched, _ := path.Match(part, entry); matched {
				names = append(names, path.Join(dir, entry))
			}
		}
		if len(names) > maxMatches {
			break
		}
	}
	return names
}
