package systemd

import (
	"fmt"

	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/cgroup"
)

// List is the value of DeviceAllow.
type List []Entry

// Entry allows a device, or a class of them.
type Entry struct{ Device, Permissions string }

// deviceName spells a number as runtimes do. systemd does not look for such a file.
func deviceName(n host.Number) string {
	if n.Minor == cgroup.Any {
		return fmt.Sprintf("%s-%d", n.Type, n.Major)
	}
	return n.Link()
}

// Changed returns the list without some access and with some other, and whether that makes a difference.
func (l List) Changed(remove, add cgroup.Rules) (List, bool) {
	removed := map[string]cgroup.Access{}
	for number, access := range remove {
		removed[deviceName(number)] = access
	}
	var list List
	var differs bool
	positions := map[string]int{}
	for _, entry := range l {
		access := cgroup.ParseAccess(entry.Permissions)
		if access&removed[entry.Device] != 0 {
			entry.Permissions, differs = (access &^ removed[entry.Device]).String(), true
		}
		if entry.Permissions != "" {
			positions[entry.Device] = len(list)
			list = append(list, entry)
		}
	}
	for _, number := range add.Numbers() {
		name := deviceName(number)
		position, listed := positions[name]
		if !listed {
			position, list = len(list), append(list, Entry{Device: name})
		}
		if access := cgroup.ParseAccess(list[position].Permissions); add[number]&^access != 0 {
			list[position].Permissions, differs = (access | add[number]).String(), true
		}
	}
	return list, differs
}
