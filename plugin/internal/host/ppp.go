package host

import (
	"os"
	"path"
	"strings"
)

// A host may be online through a modem, with pppd on a serial port. This file finds such ports, so that they are not handed to a pod.

// pppType is ARPHRD_PPP, as in a link's type in sysfs.
const pppType = "512"

// pppPorts returns the sysfs directories of the character devices that the host's pppd processes have open. The kernel does not show
// which tty is beneath a ppp link, so any of these devices may carry any ppp link. Without the right to inspect processes, the result
// is empty.
func (i *Inventory) pppPorts() (dirs []string) {
	proc := Root(i.ProcDir) // ProcDir is set only if the host's /proc is mounted apart from the host's other directories.
	if proc == "" {
		proc = Root(i.root.Local("/proc"))
	}
	reader := proc.Reader() // Read errors are ignored, since processes come and go.
	pids, _ := reader.List("/")
	for _, pid := range pids {
		if !isHostPPPD(reader, pid) {
			continue
		}
		descriptors, _ := reader.List("/" + pid + "/fd")
		for _, fd := range descriptors {
			target, _ := os.Readlink(proc.Local(path.Join(pid, "fd", fd)))
			file := File{Path: target}
			if within(target, "/dev") && i.root.statFile(&file) == nil && file.Type == Char {
				dirs = append(dirs, file.SysPath)
			}
		}
	}
	return dirs
}

// isHostPPPD reports whether an entry of /proc is a pppd process outside any container.
func isHostPPPD(proc Reader, entry string) bool {
	isProcess := Stem(entry) == "" // The name has only digits.
	return isProcess && proc.Optional("/"+entry+"/comm") == "pppd" && !isInContainer(proc.Optional("/"+entry+"/status"))
}

// isInContainer reports whether a process's status gives it an ID in a further PID namespace.
func isInContainer(status string) bool {
	for line := range strings.Lines(status) {
		if ids, found := strings.CutPrefix(line, "NSpid:"); found {
			return len(strings.Fields(ids)) > 1
		}
	}
	return false
}
