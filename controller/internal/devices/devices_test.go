package devices_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/node"
)

func report(t *testing.T, node, status string) *devices.Report {
	t.Helper()
	var object v1alpha1.NodeDevices
	if err := yaml.UnmarshalStrict([]byte("{metadata: {name: "+node+"}, status: {"+status+"}}"), &object); err != nil {
		t.Fatal(err)
	}
	return devices.NewReport(&object)
}

func TestDesired(t *testing.T) {
	desired := report(t, "n1", `resources: [
	  {name: x.io/a, policy: sick, devices: [{healthy: false}]},
	  {name: x.io/b, policy: empty},
	  {name: cpu, policy: "not a name", devices: [{healthy: true}]}],
	  withdrawn: [{name: x.io/held, policy: deleted, devices: [{healthy: true}]}, {name: x.io/claimed, dra: true}]`).Desired("")
	if diff := cmp.Diff(map[string]string{"device.nodefit.io/sick": "true"}, desired.Labels); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"x.io/a", "x.io/b", "x.io/held"}, desired.Advertised); diff != "" {
		t.Error(diff)
	}
}

func TestExplainGivesTheReasonOfTheFirstUnhealthyDevice(t *testing.T) {
	report := devices.NewReport(&v1alpha1.NodeDevices{Status: v1alpha1.NodeDevicesStatus{Resources: []v1alpha1.Resource{{
		Name: "x.io/a", Policy: "a",
		Devices: []v1alpha1.Device{{ID: "usb:A", Healthy: true}, {ID: "usb:B", Reason: "is still held"}, {ID: "usb:C", Reason: "is gone"}},
	}}}})
	got := report.Explain(node.Key{Kind: node.Resource, Name: "x.io/a"})
	if want := []string{"DevicePolicy a has 1 of 3 devices healthy there", "usb:B: is still held"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStatus(t *testing.T) {
	const (
		healthy = `resources: [{policy: p, registered: true, devices: [{healthy: true}, {healthy: true}], notes: [shared]}]`
		refusal = `refusals: [{policy: p, generation: 2, reason: not allowed}]`
	)
	var chatty []string
	for i := range 7 {
		chatty = append(chatty, fmt.Sprintf(`resources: [{policy: p, notes: [note%d]}]`, i))
	}
	for _, c := range []struct {
		name, path string
		nodes      []string
		want       string
	}{
		{"healthy", "/dev/x", []string{healthy, healthy, `resources: [{policy: p}]`},
			"2 4 4 [n0 and 1 other node: shared] True True DevicesHealthy: 4 of 4 devices healthy, on 2 nodes"},
		{"unhealthy", "/dev/x", []string{`resources: [{policy: p, devices: [{}]}]`},
			"1 1 0 [] True False UnhealthyDevices: 0 of 1 device healthy, on 1 node"},
		{"not registered", "/dev/x", []string{healthy, `resources: [{name: x.io/p, policy: p, devices: [{healthy: true}]}]`},
			"2 3 3 [n0: shared] True False NotRegistered: n1: x.io/p is not registered with the kubelet"},
		{"withdrawn", "/dev/x", []string{healthy + `, withdrawn: [{policy: p, devices: [{}]}]`}, "1 2 2 [n0: shared] True True"},
		{"wrong hardware", "/dev/x", []string{`resources: [{policy: p, devices: [{id: a, holders: [{broken: {reason: WrongHardware}}]}]}]`},
			"1 1 0 [] True False WrongHardware: n0: a holder of device a can reach hardware that is not its own"},
		{"wrong hardware through a withdrawn resource", "/dev/x", []string{healthy + `, withdrawn: [{policy: p, devices: [{holders: [{broken: {reason: WrongHardware}}]}]}]`},
			"1 2 2 [n0: shared] True False WrongHardware"},
		{"refused, with the last good version serving", "/dev/x", []string{healthy + ", " + refusal},
			"1 2 2 [n0: shared] False False RefusedByNodes: n0: not allowed"},
		{"old refusals, and files of the same name", "/dev/x", []string{
			`refusals: [{policy: p, generation: 1}, {policy: p, file: f}, {policy: q}], resources: [{policy: p, file: f, devices: [{}]}]`,
		}, "0 0 0 [] True False NoDevices"},
		{"invalid", "dev/x", []string{refusal}, "0 0 0 [] False False Invalid: spec.devices[0].paths[0].path"},
		{"many notes", "/dev/x", chatty, "0 0 0 [n0: note0 n1: note1 n2: note2 n3: note3 n4: note4 and 2 more]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := &v1alpha1.DevicePolicy{Spec: policy.Spec{Devices: []policy.Entry{{Paths: []policy.Path{{Path: c.path}}}}}}
			p.Name, p.Generation = "p", 2
			var reports []*devices.Report
			for i, status := range c.nodes {
				reports = append(reports, report(t, fmt.Sprint("n", i), status))
			}
			now := time.Now()
			s := devices.Status(p, reports, now)
			accepted, ready := s.Conditions[0], s.Conditions[1]
			got := fmt.Sprintln(s.Nodes, s.Devices, s.Healthy, s.Notes, accepted.Status, ready.Status, ready.Reason+":", ready.Message)
			if !strings.HasPrefix(got, c.want) {
				t.Errorf("got %swant %s", got, c.want)
			}

			p.Status = s
			slices.Reverse(reports)
			if diff := cmp.Diff(s, devices.Status(p, reports, now.Add(time.Hour))); diff != "" {
				t.Errorf("time or order changed the status:\n%s", diff)
			}
		})
	}
}

func TestOnlyIDsThatNameTheHardwareItselfArePortable(t *testing.T) {
	for _, id := range []string{"usb:0001", "usb:0001/if1", "usb:0001/1.0-ttyUSB0", "disk:naa.5000c5", "disk:SSD_S123/part2", "disk:usb:0001/0:0:0/Stick"} {
		if !devices.IsPortable(id) {
			t.Errorf("%s is not portable", id)
		}
	}
	for _, id := range []string{
		"usb@1-1", "usb:0001@1-1", "0000:3b:02.1", "/dev/kvm", "all", "virtual",
		"disk:usb@1-1/0:0:0", "disk:0000:00:17.0/ata1/0:0:0", "disk:0000:00:04.0", "disk:0000:00:04.0/part1", "disk:vbd-51712",
	} {
		if devices.IsPortable(id) {
			t.Errorf("%s is portable", id)
		}
	}
}
