package deviceid

import (
	"path"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
)

// An entry is one item of a policy's spec.devices. Its paths are the members of a group of device files that are handed over together.
// One member is the lead, after which each device is named:
//
//	[/dev/kvm]                    one device, /dev/kvm
//	[/dev/fuse, /dev/ttyUSB*]     a device for each match of the lead, /dev/ttyUSB*
//	[/dev/kvm, /dev/vhost-net]    one device, /dev/kvm, or /dev/kvm+/dev/vhost-net if an earlier entry is named /dev/kvm

// Virtual is the ID of the device of a virtual entry.
const Virtual = "virtual"

// Fixed returns the ID of an entry's one device, or false if the entry's devices depend on the hardware. entries is the policy's
// spec.devices, and entry must point to one of its elements.
func Fixed(entries []policy.Entry, entry *policy.Entry) (id string, fixed bool) {
	if isNamedByPath(entry) {
		return New(leadPath(entry) + Distinction(entries, entry)), true
	}
	isVirtual := entry.Virtual != nil
	return Virtual, isVirtual
}

// isNamedByPath reports whether an entry gives one device, which is named after its lead's path.
func isNamedByPath(entry *policy.Entry) bool { return len(entry.Paths) > 0 && !FansOut(entry.Paths) }

func leadPath(entry *policy.Entry) string { return path.Clean(entry.Paths[Lead(entry.Paths)].Path) }

// IsRequired reports whether a device needs member i in order to exist. A sole member is required even if it is marked optional.
func IsRequired(paths []policy.Path, i int) bool { return !paths[i].Optional || len(paths) == 1 }

// Lead returns the index of the member that a device is named after. That is the first required glob, or else the first required path, or
// else the first member. So an ID never depends on an optional member being there.
func Lead(paths []policy.Path) int {
	for i, p := range paths {
		if IsRequired(paths, i) && policy.IsGlob(p.Path) {
			return i
		}
	}
	for i := range paths {
		if IsRequired(paths, i) {
			return i
		}
	}
	return 0
}

// FansOut reports whether there is a device for each match of the lead.
func FansOut(paths []policy.Path) bool {
	lead := Lead(paths)
	return IsRequired(paths, lead) && policy.IsGlob(paths[lead].Path)
}

// Distinction returns the suffix that tells an entry's IDs from those of an earlier entry with the same lead, such as +/dev/vhost-net in
// the example above. The suffix names the entry's other required members. It is empty if there is no such earlier entry.
func Distinction(entries []policy.Entry, entry *policy.Entry) string {
	if !repeatsLead(entries, entry) {
		return ""
	}
	lead := Lead(entry.Paths)
	var suffix strings.Builder
	for i, p := range entry.Paths {
		if i != lead && !p.Optional {
			suffix.WriteString("+" + path.Clean(p.Path))
		}
	}
	return suffix.String()
}

// repeatsLead reports whether an earlier entry gives one device that is named after the same path.
func repeatsLead(entries []policy.Entry, entry *policy.Entry) bool {
	for i := range entries {
		earlier := &entries[i]
		if earlier == entry {
			break
		}
		if isNamedByPath(earlier) && leadPath(earlier) == leadPath(entry) {
			return true
		}
	}
	return false
}
