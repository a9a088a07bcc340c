package handover_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/handover"
	"github.com/nodefit/nodefit/plugin/internal/testing/fakenode"
)

const stick = `devices: [{usb: {vendors: [10c4]}, expose: [tty], containerPath: /dev/z}]`

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func namesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	testenv.Require(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestAHoldersCDINameGoesWithIt(t *testing.T) {
	n := fakenode.New(t, "p", "cdi: true\n"+stick)
	n.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	first := n.Run("first", "p", "usb:A")
	edits, _ := n.Edits(first.CDINames[0])
	if node := edits.DeviceNodes[0]; *node.FileMode != 0o666 || node.Major != 0 || node.UID != nil || node.Permissions != "rw" {
		t.Errorf("the node is %+v", node)
	}
	theirs := filepath.Join(n.Writer.CDIDir, "nodefit-00000000-device-x.json")
	testenv.Require(t, os.WriteFile(theirs, []byte("{}"), 0o600))
	first.Delete()
	n.Run("second", "p", "usb:A")
	if _, found := n.Edits(first.CDINames[0]); found || !exists(theirs) {
		t.Errorf("the directory has %q", namesIn(t, n.Writer.CDIDir))
	}
}

func TestASyncLeavesTheFilesOfAHolderThatIsNewerThanIt(t *testing.T) {
	n := fakenode.New(t, "p", "cdi: true\nudev: true\n"+stick)
	n.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	resources := n.Sync()
	pod := n.Admit("pod", "p", "usb:A")
	for _, isNew := range []bool{true, false} {
		n.Writer.Sync(handover.Input{Resources: resources, IsNew: func(token string) bool { return isNew && token == pod.Holder.Token }})
		_, hasSpec := n.Edits(pod.CDINames[0])
		if hasUdev := exists(n.Writer.Mounts(pod.Holder)[0].HostPath + "/control"); hasSpec != isNew || hasUdev != isNew {
			t.Errorf("new is %v, the spec exists: %v, and the udev directory: %v", isNew, hasSpec, hasUdev)
		}
	}
}

func TestAUserNamespaceGetsANodeOfThePluginsOwn(t *testing.T) {
	for _, hostFile := range []string{"/dev/ttyUSB0", "/dev/char/188:0"} {
		n := fakenode.New(t, "p", "cdi: true\n"+stick)
		n.Live = true
		n.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
		if hostFile != "/dev/ttyUSB0" {
			n.Link(hostFile, "/dev/ttyUSB0")
		}
		n.Sync()
		pod := n.Admit("pod", "p", "usb:A")
		n.Kubelet.Pods["pod"] = checkpoint.Pod{UserNamespace: true}
		n.Sync()
		edits, _ := n.Edits(pod.CDINames[0])
		if len(edits.Mounts) != 1 || edits.Mounts[0].ContainerPath != "/dev/z" || len(edits.DeviceNodes) != 1 || edits.DeviceNodes[0].Path != hostFile {
			t.Fatalf("the edits are %+v", edits)
		}
		if number, err := n.NumberAt(edits.Mounts[0].HostPath); err != nil || number.String() != "188:0" {
			t.Errorf("the mounted file has the number %v, %v", number, err)
		}
		pod.MustStart()
		n.Sync()
		if given := n.Outcome.Targets[0].Given; len(given) != 1 {
			t.Errorf("the plugin takes %v for its own", given)
		}
	}
}

func TestAUdevDirectoryHasOnlyItsContainersEntries(t *testing.T) {
	udev := func(serial string) string {
		return `{udev: true, devices: [{usb: {serials: [` + serial + `]}, expose: [tty]}]}`
	}
	n := fakenode.New(t, "a", udev("A"), "b", udev("B"), "c", udev("C"))
	var sticks []string
	for i, serial := range []string{"A", "B", "C"} {
		sticks = append(sticks, n.PlugUSB(fakehost.SerialStick(fmt.Sprint("1-", i+1), serial, uint32(i))))
		n.File(fmt.Sprint("/run/udev/data/c188:", i), "E:ID_SERIAL="+serial+"\n")
	}
	n.Run("other", "c", "usb:C")
	pod := n.Admit("pod", "a", "usb:A")
	pod.Allocate("main", "b", "usb:B")
	n.Sync()
	mount := n.Writer.Mounts(pod.Holder)[0]
	data := mount.HostPath + "/data"
	if got := namesIn(t, data); !slices.Equal(got, []string{"c188:0", "c188:1"}) || !mount.ReadOnly || !exists(mount.HostPath+"/control") {
		t.Errorf("%+v has the entries %q", mount, got)
	}
	if content, err := os.ReadFile(data + "/c188:1"); string(content) != "E:ID_SERIAL=B\n" {
		t.Errorf("the entry is %q, %v", content, err)
	}

	n.Unplug(sticks[0])
	n.Sync()
	if got := namesIn(t, data); !slices.Equal(got, []string{"c188:1"}) {
		t.Errorf("with a stick gone, the entries are %q", got)
	}
	pod.Delete()
	if n.After(time.Minute, "a: ...", "a: # ...", "b: usb:B = ttyUSB1", "c: usb:C = ttyUSB2"); exists(mount.HostPath) {
		t.Error("the directory has outlived its pod")
	}
}

func TestAClaimsSpecIsValidYAMLAndHasItsMetadata(t *testing.T) {
	n := fakenode.New(t, "p", "api: DRA\nenv: {ODD: \"\\u0085\"}\n"+stick)
	n.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	pod := n.RunClaim("pod", fakenode.Claim("claim", "stick", "p", "usb:A"))
	spec, err := os.ReadFile(filepath.Join(n.Writer.CDIDir, "nodefit-"+n.Writer.Plugin.Name()+"-claim-claim.json"))
	if err != nil || !strings.Contains(string(spec), `"ODD=\u0085"`) {
		t.Errorf("the spec is %q, %v", spec, err)
	}
	mount := n.Writer.Mounts(pod.Holder)[0]
	metadata, err := os.ReadFile(mount.HostPath)
	if err != nil || !strings.Contains(string(metadata), `"serial":{"string":"A"}`) || !slices.Contains(pod.Container.Mounts, mount.HostPath) ||
		mount.ContainerPath != "/var/run/kubernetes.io/dra-device-attributes/resourceclaims/claim/stick/nodefit.io-metadata.json" {
		t.Errorf("%+v has %s, %v", mount, metadata, err)
	}
}

func TestNothingIsOfferedThatCannotBeHandedOver(t *testing.T) {
	stateDir := func(w *handover.Writer) string { return w.Plugin.StateDir }
	cdiDir := func(w *handover.Writer) string { return w.CDIDir }
	for name, c := range map[string]struct {
		spec   string
		dir    func(*handover.Writer) string
		reason string
	}{
		"links":               {stick, stateDir, "cannot link to ttyUSB0..."},
		"CDI":                 {"cdi: true\n" + stick, cdiDir, "its CDI spec cannot be written..."},
		"a claim's spec":      {"api: DRA\n" + stick, cdiDir, "its CDI spec cannot be written..."},
		"a claim's own files": {"api: DRA\n" + fakenode.Glob("/dev/ttyUSB0"), stateDir, "the plugin's state directory cannot be written..."},
	} {
		t.Run(name, func(t *testing.T) {
			n := fakenode.New(t, "p", c.spec)
			n.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
			healthy := fakenode.Describe(n.Sync())[0]
			dir := c.dir(n.Writer)
			testenv.Require(t, os.RemoveAll(dir))
			testenv.Require(t, os.WriteFile(dir, nil, 0o600)) // Permissions would not stop root.
			n.After(0, healthy+" ! "+c.reason)
			if n.Errors == (handover.Errors{}) {
				t.Error("no error is reported")
			}

			testenv.Require(t, os.Remove(dir))
			if n.After(0, healthy); n.Errors != (handover.Errors{}) {
				t.Errorf("the errors are still %+v", n.Errors)
			}
		})
	}
}

func TestNoClaimIsOfferedWhileTheLedgerCannotBeStored(t *testing.T) {
	n := fakenode.New(t, "p", "api: DRA\n"+stick)
	n.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	resources := n.Sync()
	n.Writer.Sync(handover.Input{Resources: resources, SaveErr: errors.New("no space left")})
	fakenode.Expect(t, resources, "p: usb:A = ttyUSB0>z ! the plugin's state directory cannot be written: no space left")
}

func TestAFileInPlaceOfAMountedDirectoryIsReplaced(t *testing.T) {
	n := fakenode.New(t, "p", "cdi: true\nudev: true\n"+stick)
	n.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	mounted := n.Writer.Mounts(n.Run("pod", "p", "usb:A").Holder)[0].HostPath
	for _, dir := range []string{filepath.Dir(mounted), mounted, mounted + "/data"} {
		testenv.Require(t, errors.Join(os.RemoveAll(dir), os.WriteFile(dir, nil, 0o600)))
		errs := n.Writer.Sync(handover.Input{Resources: n.Outcome.Resources, Deliveries: n.Outcome.Deliveries, IsNew: func(string) bool { return false }})
		if errs.State != nil || !exists(mounted+"/control") {
			t.Errorf("with a file at %s: %v", dir, errs.State)
		}
	}
}
