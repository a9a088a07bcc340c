package plugin_test

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
	"github.com/nodefit/nodefit/mocks/stubruntime"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

func (r *rig) preview(request *nodefitv1.PreviewRequest) *nodefitv1.PreviewResponse {
	r.Helper()
	answer, err := nodefitv1.NewPreviewServiceClient(r.dial(filepath.Join(r.state, "plugin.sock"))).Preview(r.context(), request)
	r.must(err)
	return answer
}

// edit returns the edit of one object. An empty spec deletes it.
func edit(name, spec string) *nodefitv1.Edit {
	if spec == "" {
		return &nodefitv1.Edit{Dropped: []string{name}}
	}
	return &nodefitv1.Edit{Selected: []*nodefitv1.Policy{{Name: name, Spec: []byte(spec)}}}
}

// stored returns the content of each file and link in the state directory.
func (r *rig) stored() map[string]string {
	all := map[string]string{}
	r.must(filepath.WalkDir(r.state, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case entry.Name() == "features": // They are saved on a timer.
			return fs.SkipDir
		case entry.Name() == ".probe": // Any sync makes and removes it.
			return nil
		case err == nil && entry.Type().IsRegular():
			content, _ := os.ReadFile(path)
			all[path] = string(content)
		default:
			all[path], _ = os.Readlink(path)
		}
		return err
	}))
	return all
}

// served returns the resources that are served now, by name, and the refusals in the words of a preview.
func (r *rig) served() (resources map[string]*nodefitv1.Resource, refusals []string) {
	report := r.report(func(*nodefitv1.WatchDevicesResponse) bool { return true })
	resources = map[string]*nodefitv1.Resource{}
	for _, resource := range report.GetResources() {
		resources[resource.GetName()] = resource
	}
	for _, refusal := range report.GetRefusals() {
		refusals = append(refusals, "DevicePolicy "+refusal.GetPolicy()+": "+refusal.GetReason())
	}
	return resources, refusals
}

func TestAPreviewForetellsEachEditAndChangesNothing(t *testing.T) {
	t.Parallel()
	const usb = `{"usb": {"vendors": ["10c4"]}, "expose": ["tty"]`
	specs := []string{
		"",
		`{"devices": [` + usb + `}]}`,
		`{"devices": [` + usb + `, "containerPath": "/dev/stick"}]}`,
		`{"devices": [` + usb + `}], "shares": 3}`,
		`{"devices": [` + usb + `}], "api": "DRA"}`,
		`{"devices": [` + usb + `}], "priority": 5, "resourceName": "nodefit.io/a"}`,
		`{"devices": [{"usb": {"serials": ["B"]}}]}`,
		`{"devices": [{"paths": [{"path": "/dev/ttyUSB*"}]}]}`,
		`{"devices": [{"paths": [{"path": "/etc/shadow"}]}]}`,
		`{"devices": [{"usb": {"vendors": ["not hex"]}}]}`,
	}
	r := newRig(t)
	r.host.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	r.host.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
	r.start()
	applied := map[string]string{"a": specs[1]}
	r.push("a", specs[1])
	r.must(r.kubelet.Checkpoint(map[string][]string{"nodefit.io/a": {"usb:A"}}))

	random := rand.New(rand.NewPCG(1, 2))
	var changes, refusals int
	for range 60 {
		name, spec := string(rune('a'+random.IntN(3))), specs[random.IntN(len(specs))]
		r.settle() // Its sync completes the records of the last edit.
		foretold, refusedBefore := r.served()
		stored := r.stored()
		answer := r.preview(&nodefitv1.PreviewRequest{Policies: edit(name, spec)})
		if diff := cmp.Diff(stored, r.stored()); diff != "" {
			t.Fatalf("a preview of %s as %s has changed the state:\n%s", name, spec, diff)
		}
		for _, removed := range answer.GetRemoved() {
			delete(foretold, removed)
		}
		for _, resource := range answer.GetResources() {
			foretold[resource.GetName()] = resource
		}

		applied[name] = spec
		var all []string
		for _, name := range slices.Sorted(maps.Keys(applied)) {
			if applied[name] != "" {
				all = append(all, name, applied[name])
			}
		}
		r.push(all...)
		got, refused := r.served()
		clock := protocmp.IgnoreFields(&nodefitv1.Device{}, "appeared_at", "lost_at") // The edit may come in the next second.
		if diff := cmp.Diff(foretold, got, protocmp.Transform(), clock, protocmp.IgnoreFields(&nodefitv1.Resource{}, "registered", "generation")); diff != "" {
			t.Fatalf("with %s as %s, among %v, -foretold +got:\n%s", name, spec, applied, diff)
		}
		r.equal(answer.GetRefusals(), slices.DeleteFunc(refused, func(refusal string) bool { return slices.Contains(refusedBefore, refusal) })...)
		changes, refusals = changes+len(answer.GetResources()), refusals+len(answer.GetRefusals())
	}
	if changes < 10 || refusals < 5 {
		t.Errorf("the edits led to only %d changes and %d refusals", changes, refusals)
	}
}

func TestAPreviewOfAHostSetupStartsFromWhatHasBeenDone(t *testing.T) {
	t.Parallel()
	port := fakehost.Port(0)
	vfs := func(count int, fields string) string {
		return fmt.Sprintf(`{"virtualFunctions": [{"pci": {"addresses": [%q]}, "count": %d}]%s}`, port.Address, count, fields)
	}
	r := newRig(t)
	r.host = fakehost.Unprepared(t)
	vf := fakehost.VF(port, 0)
	r.host.AddPCI(vf)
	r.policy("vf", `{devices: [{pci: {drivers: [iavf]}}]}`)
	r.startRuntime(stubruntime.Containerd2())
	r.start()
	id := r.await("vf", func(got stubkubelet.Resource) bool { return len(got.Devices) == 1 }).Devices[0].GetID()
	r.run("router", r.admit("router", "vf", id))
	r.expectHolders("router/main")
	expect := func(name, spec string, want ...string) {
		t.Helper()
		answer := r.preview(&nodefitv1.PreviewRequest{Setups: edit(name, spec)})
		var got []string
		for _, step := range answer.GetSteps() {
			got = append(got, strings.TrimSuffix(step.GetChange()+", after "+step.GetWaitsFor(), ", after "))
		}
		r.equal(slices.Concat(got, answer.GetRefusals(), answer.GetNotes()), want...)
	}
	applied := func(boot, spec string, files map[string]string) {
		s, err := hostplan.Decode("nics", []byte(spec), "")
		r.must(err)
		record := hostplan.Record{VFs: map[string]hostplan.MadeVFs{port.Address: {Setups: []string{"nics"}, Count: 1}}}
		r.must(hostplan.BaselineFile.Write(r.state, hostplan.Baseline{Boot: boot, Setups: []hostplan.Setup{s}, Files: files, Record: record}))
	}
	const waits = ", after pod default/router, which holds 0000:10:01.0"

	expect("nics", vfs(2, ""), "HostSetup nics: the VFs of 0000:10:00.0 are left alone: it has 1 that somebody else made")

	applied("first", vfs(1, ""), nil)
	expect("nics", vfs(1, ""))
	expect("nics", vfs(2, ""), "change the VFs of 0000:10:00.0 from 1 to 2"+waits)
	expect("nics", "", "change the VFs of 0000:10:00.0 from 1 to 0"+waits)
	const conflict = ": the VFs of 0000:10:00.0 are left alone: spec.virtualFunctions[0] of nics asks for 1 VFs, but spec.virtualFunctions[0] of rival asks for 3 VFs"
	expect("rival", vfs(3, ""), "HostSetup nics"+conflict, "HostSetup rival"+conflict)
	r.expect("vf", id) // No preview has withdrawn it.

	applied("first", vfs(1, `, "onDelete": "Keep"`), nil)
	expect("nics", "")

	applied("first", vfs(1, ""), map[string]string{"nics": "/etc/nics.yaml"})
	expect("nics", "")
	expect("nics", vfs(2, ""), "HostSetup nics: its name is taken on this node, by /etc/nics.yaml")

	applied("an earlier boot", vfs(1, ""), nil)
	expect("nics", "")
}
