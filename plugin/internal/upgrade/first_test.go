package upgrade_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/statefile"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/testing/fakenode"
)

const ata = "/sys/devices/platform/ahci/ata"

// fromFirst loads some records of version 0.1.0, which has left links for them. Those are given as policy, ID, slot and target.
func fromFirst(t *testing.T, n *fakenode.Node, records string, links ...[4]string) {
	t.Helper()
	for _, link := range links {
		path := n.Writer.HostPath(fakenode.Ref(link[0], link[1]), device.File{Slot: link[2]})
		testenv.Require(t, os.MkdirAll(filepath.Dir(path), 0o750))
		testenv.Require(t, os.Symlink(link[3], path))
	}
	source := open(t, n)
	testenv.Require(t, statefile.Write(source.Dir.Path("devices.json"), json.RawMessage(records)))
	n.Ledger = load(t, source).Ledger
}

// heldDisk gives the node a held disk of the policy p that version 0.1.0 has recorded.
func heldDisk(t *testing.T, n *fakenode.Node, id, slot, target string, minor int) {
	t.Helper()
	selection := n.Sync()[0].Selection
	records := fmt.Sprintf(`{"nodefit.io/p": {%q: {"shares":1, "claims":[%[1]q], "selection":%q, "nodes":{%q: {"containerPath":"/d", "major":8, "minor":%d}}}}}`,
		id, selection, slot, minor)
	testenv.Require(t, os.RemoveAll(n.Writer.Plugin.StateDir))
	fromFirst(t, n, records, [4]string{"p", id, slot, target})
	oldPod(n, "holder", "p", id)
}

func TestAHashedIDOfTheFirstReleaseKeepsItsDisk(t *testing.T) {
	for _, name := range []string{"/dev/disk/by-id/ata-short", "/dev/disk/by-id/ata-Samsung_SSD_870_EVO_1TB_S6PUNX0R123456A"} {
		n := fakenode.New(t, "p", fakenode.Glob("/dev/disk/by-id/ata-*"))
		n.AddDisk(ata+"1", fakehost.Disk{WWID: "naa.1"})
		n.Link(name, "/dev/sda")
		heldDisk(t, n, deviceid.New(name), "/dev/disk/by-id/ata-*", "/dev/sda", 0)
		if n.Sync(); !n.Offers("p", deviceid.New(name)) {
			t.Errorf("the held ID of %s is unhealthy after the upgrade", name)
		}
	}
}

func TestAHeldPartitionOfTheFirstReleaseWinsOverItsDisk(t *testing.T) {
	n := fakenode.New(t, "p", fakenode.Glob("/dev/sd*"))
	n.AddDisk(ata+"1", fakehost.Disk{WWID: "naa.1", Partitions: 2})
	heldDisk(t, n, "/dev/sda1", "/dev/sd*", "/dev/sda1", 1)
	if n.Sync(); !n.Offers("p", "/dev/sda1") {
		t.Error("the held ID is unhealthy after the upgrade")
	}
}

func TestAnUpgradeWaitsForADiskThatCannotBeRead(t *testing.T) {
	n := fakenode.New(t, "p", fakenode.Glob("/dev/sd?"))
	disk := n.AddDisk(ata+"1", fakehost.Disk{WWID: "naa.1"})
	const wwid = "/sys/block/sda/device/wwid"
	n.Remove(wwid)
	n.Dir(wwid) // The read fails, or takes over a second.
	heldDisk(t, n, "/dev/sda", "/dev/sd?", "/dev/sda", 0)
	n.Sync()
	n.Unplug(disk)
	n.AddDisk(ata+"1", fakehost.Disk{WWID: "naa.1"})
	if resources := n.Sync(); !n.Offers("p", "/dev/sda") {
		t.Errorf("one failed read at the upgrade has cost the held ID for good: %q", fakenode.Describe(resources))
	}
}

func TestIDsOfTheFirstReleaseKeepTheirMeaning(t *testing.T) {
	n := fakenode.New(t, "disk", fakenode.Glob("/dev/sd?"), "stick", fakenode.Glob("/dev/ttyUSB?"))
	one, two := n.AddDisk(ata+"1", fakehost.Disk{WWID: "naa.1"}), n.AddDisk(ata+"2", fakehost.Disk{Index: 1, WWID: "naa.2"})
	fromFirst(t, n, `{
"nodefit.io/disk": {"/dev/sda": {"shares":1,"claims":["/dev/sda"],"selection":"old","nodes":{"/dev/sd?":{"containerPath":"/dev/sda","major":8,"minor":0}}},
                    "/dev/sdb": {"shares":1,"claims":["/dev/sdb"],"selection":"old","nodes":{"/dev/sd?":{"containerPath":"/dev/sdb","major":8,"minor":16}}}},
"nodefit.io/stick": {"usb:A": {"shares":1,"claims":["usb:A"],"usb":{"name":"usb:A","port":"1-1"},"selection":"old","nodes":{"1.0-ttyUSB0":{"containerPath":"/z","major":188,"minor":0}}}}}`,
		[4]string{"disk", "/dev/sda", "/dev/sd?", "/dev/sda"}, [4]string{"disk", "/dev/sdb", "/dev/sd?", "/dev/sdb"})
	disk, stick := oldPod(n, "disk", "disk", "/dev/sda"), oldPod(n, "stick", "stick", "usb:A")
	disk.HostPaths["/dev/sda"] = n.Writer.HostPath(fakenode.Ref("disk", "/dev/sda"), device.File{Slot: "/dev/sd?"})
	stick.HostPaths["/z"] = n.Writer.Plugin.StateDir + "/links/nodefit.io/stick/usb:A/1.0-ttyUSB0"
	n.After(0, "disk: sda = sda", "disk: disk:naa.2 = sdb", "stick: usb:A = ! is gone...", "stick: # nothing matches...")

	n.Reboot()
	n.Unplug(one)
	n.Unplug(two)
	n.AddDisk(ata+"1", fakehost.Disk{Index: 1, WWID: "naa.1"})
	n.AddDisk(ata+"2", fakehost.Disk{WWID: "naa.2"})
	n.PlugUSB(fakehost.SerialStick("1-3", "A", 4))
	n.After(0, "disk: sda = sdb", "disk: disk:naa.2 = sda", "stick: usb:A = ! is now served...", "stick: usb:A/1.0-ttyUSB0 = ttyUSB4 ! is still held...")
	disk.MustStart()
	disk.Has("sda=8:16")
	stick.MustStart()
	stick.Has("/z=188:4")
}
