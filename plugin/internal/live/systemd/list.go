package systemd

import (
	"fmt"

	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/cgroup"
)

// List is the value of a systemd unit's DeviceAllow property: the devices that its processes may use.
type List []Entry

// Entry allows a device, or a class of them, as in {"/dev/char/188:0", "rw"}. A [cgroup.Access] has the same permissions as a set of bits.
type Entry struct{ Device, Permissions string }

// deviceName spells a number as runtimes do: "/dev/char/188:0", or "char-188" for all minors. systemd reads the number from that name,
// so no such file need exist.
func deviceName(n host.Number) string {
	if n.Minor == cgroup.Any {
		return fmt.Sprintf("%s-%d", n.Type, n.Major)
	}
	return n.Link()
}

// Changed returns a copy of the list with some access removed and some added, and whether it differs from the list.
func (l List) Changed(remove, add cgroup.Rules) (List, bool) {
	list, lost := l.without(remove)
	list, gained := list.with(add)
	return list, lost || gained
}

// without returns a copy that lacks some access. It drops the entries that are left with none.
func (l List) without(rules cgroup.Rules) (list List, differs bool) {
	removed := map[string]cgroup.Access{}
	for number, access := range rules {
		removed[deviceName(number)] = access
	}
	for _, entry := range l {
		access := cgroup.ParseAccess(entry.Permissions)
		if access&removed[entry.Device] != 0 {
			entry.Permissions = (access &^ removed[entry.Device]).String()
			differs = true
		}
		if entry.Permissions != "" {
			list = append(list, entry)
		}
	}
	return list, differs
}

// with adds some access, in place, to the last entry of each device or else to a new one.
func (l List) with(rules cgroup.Rules) (list List, differs bool) {
	positions := map[string]int{}
	for i, entry := range l {
		positions[entry.Device] = i
	}
	for _, number := range rules.Numbers() {
		name := deviceName(number)
		position, listed := positions[name]
		if !listed {
			position = len(l)
			l = append(l, Entry{Device: name})
		}
		access := cgroup.ParseAccess(l[position].Permissions)
		if rules[number]&^access != 0 {
			l[position].Permissions = (access | rules[number]).String()
			differs = true
		}
	}
	return l, differs
}
