package apply

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/nodefit/nodefit/internal/statefile"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

const (
	udevRules = "/run/udev/rules.d"
	// udevReload is how long to wait for udev to notice a new rule. udev looks for new rules at most this often.
	udevReload = 3 * time.Second
)

// unmanageVFs writes a udev rule that tells the host's network manager to leave a function's future VFs alone. Otherwise the manager
// would take DHCP leases on them.
func (a *Applier) unmanageVFs(address string) error {
	if !a.Root.Exists("/run/udev/control") { // The host runs no udev.
		return nil
	}
	// The first property is for NetworkManager, and the second for systemd-networkd.
	properties := `ENV{NM_UNMANAGED}="1", ENV{ID_NET_MANAGED_BY}="io.nodefit"`
	if a.runsOldNetworkd() {
		// Mark the link as being renamed, which makes an old networkd leave it alone. A .network file would need a reload, which can
		// reconfigure the uplink.
		properties += `, ENV{ID_RENAMING}="1"`
	}
	// The rule matches each link of a VF whose parent (physfn) has this address.
	rule := fmt.Sprintf(`ACTION!="remove", SUBSYSTEM=="net", ATTRS{physfn/uevent}=="*PCI_SLOT_NAME=%s*", %s`+"\n", address, properties)
	err := os.MkdirAll(a.Root.Local(udevRules), 0o755)
	if err == nil {
		err = statefile.Replace(a.Root.Local(ruleFile(address)), []byte(rule), 0o644)
	}
	if err != nil {
		return fmt.Errorf("keep the host's network manager off them: %w", err)
	}
	time.Sleep(udevReload)
	return nil
}

// runsOldNetworkd reports whether the host runs a systemd-networkd from before version 255, which brought ID_NET_MANAGED_BY. It searches
// the program's binary for that name.
func (a *Applier) runsOldNetworkd() bool {
	if !a.Root.Exists("/run/systemd/netif/state") { // The host runs no networkd.
		return false
	}
	const maxSize = 16 << 20
	program, found := a.Root.Reader().File(maxSize, "/usr/lib/systemd/systemd-networkd", "/lib/systemd/systemd-networkd")
	return found && !strings.Contains(program, "ID_NET_MANAGED_BY")
}

// ReleaseVFs lets the host's network manager have a function's future VFs again.
func (a *Applier) ReleaseVFs(address string) error {
	return host.Remove(a.Root.Local(ruleFile(address)))
}

// ruleFile returns the path of the udev rule for a function's VFs. Its name sorts after the host's own rules, which could otherwise
// overrule it.
func ruleFile(address string) string { return udevRules + "/99-z-nodefit-" + address + ".rules" }
