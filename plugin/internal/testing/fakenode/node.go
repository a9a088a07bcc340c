// Package fakenode puts a fake kubelet and container runtime around the plugin's decisions, as plain data and with no server.
package fakenode

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/plugin/internal/catalog"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/handover"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	"github.com/nodefit/nodefit/plugin/internal/live"
)

// Node is a fake machine whose clock and syncs a test drives. Its ledger, the plugin's record of which pods hold which devices, is
// encoded to JSON and decoded at each sync, as if the plugin had restarted.
type Node struct {
	*fakehost.Host
	t *testing.T

	Policies []device.Policy
	// Live lets the plugin change the devices of running containers.
	Live bool
	// CDI makes CDI specs, in place of links, the default way to hand device files to a container.
	CDI bool
	// OwnNodes makes links lead to device files that the plugin makes itself, where the host's are not open to every user.
	OwnNodes bool
	// Stuck, if set, is the error with which every change to a running container fails.
	Stuck error
	// Restrictions maps a resource to the namespaces that may use it.
	Restrictions map[string]policy.Restrictions
	// Changing maps a PCI function's address to the HostSetup that is about to change the function.
	Changing map[string]string
	// RuntimeDown stops the runtime from answering.
	RuntimeDown bool

	// Boot is the boot's ID, Booted the time of that boot, and Now the fake clock.
	Boot        string
	Booted, Now time.Time
	// Kubelet is what the kubelet's checkpoints say that pods were given.
	Kubelet checkpoint.State
	// Writer writes the links and CDI specs, into a temporary directory.
	Writer *handover.Writer
	// Ledger, Outcome and Errors are the results of the last sync.
	Ledger  ledger.Ledger
	Outcome ledger.Outcome
	Errors  handover.Errors

	pods []*Pod
	// allocated lists the holders that [Pod.Allocate] has made since the last sync.
	allocated []ledger.Holder
	runtime   cri.Snapshot
	// results maps a container's ID to the outcome of the last change to that container.
	results map[string]live.Result
	// answered is true once the runtime has answered since the plugin's last restart.
	answered bool
}

// New returns a node with no hardware. The arguments give its policies, as alternating names and YAML specs.
func New(t *testing.T, namesAndSpecs ...string) *Node {
	t.Helper()
	now, dir := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), t.TempDir()
	n := &Node{
		Host: fakehost.New(t), t: t, Policies: Policies(t, namesAndSpecs...),
		Boot: "boot", Booted: now.Add(-time.Hour), Now: now,
		Kubelet: checkpoint.State{
			Allocations: []checkpoint.Allocation{}, Claims: map[string]checkpoint.Claim{}, Pods: map[string]checkpoint.Pod{},
		},
		results: map[string]live.Result{},
	}
	NeedNumbers(t, n.Host) // This skips the test if it may not make device files.
	n.Writer = &handover.Writer{
		Plugin:   ledger.Plugin{StateDir: filepath.Join(dir, "state")},
		CDIDir:   filepath.Join(dir, "cdi"),
		Root:     host.Root(n.Root),
		MakeNode: makeNode,
	}
	testenv.Require(t, os.Mkdir(n.Writer.Plugin.StateDir, 0o750))
	return n
}

// makeNode stands in for mknod. It writes the device number into a plain file, which [Node.NumberAt] reads.
func makeNode(path string, number host.Number) error {
	content, _ := json.Marshal(number) // Plain data cannot fail.
	return os.WriteFile(path, content, 0o600)
}

// Ref returns the reference to a device of the named policy.
func Ref(policyName, id string) device.Ref {
	return device.Ref{Resource: policy.Domain + "/" + policyName, ID: id}
}

// Edit replaces the policies.
func (n *Node) Edit(namesAndSpecs ...string) {
	n.t.Helper()
	n.Policies = Policies(n.t, namesAndSpecs...)
}

// After lets some time pass, syncs, and checks with [Expect] that the devices are as want describes them.
func (n *Node) After(d time.Duration, want ...string) []device.Resource {
	n.t.Helper()
	n.Now = n.Now.Add(d)
	resources := n.Sync()
	Expect(n.t, resources, want...)
	return resources
}

// Sync runs the plugin until it has nothing more to do.
func (n *Node) Sync() []device.Resource {
	n.t.Helper()
	for again := true; again; {
		n.update()
		n.decide()
		n.Errors = n.Writer.Sync(handover.Input{
			Resources: n.Outcome.Resources, Deliveries: n.Outcome.Deliveries, OwnNodes: n.OwnNodes, IsNew: func(string) bool { return false },
		})
		n.store(n.Outcome.Ledger)
		// Sync again after a container has changed or a device has left the ledger, since both are inputs of the next decision.
		again = n.changeContainers() || len(n.Outcome.Dropped) > 0
	}
	return n.Outcome.Resources
}

// update takes a snapshot of the runtime's pods, and updates the ledger from that and from the kubelet's checkpoints. While the runtime is
// down, the last snapshot stays.
func (n *Node) update() {
	n.runtime.Current = !n.RuntimeDown
	if n.runtime.Current {
		n.runtime.Pods = map[string]*cri.Pod{}
		for _, p := range n.pods {
			if p.HasSandbox {
				n.runtime.Pods[p.Name] = p.snapshot()
			}
		}
	}
	n.Ledger = n.Ledger.Update(ledger.Evidence{
		Plugin: n.Writer.Plugin, Kubelet: n.Kubelet, Runtime: &n.runtime, Allocated: n.allocated, Starting: !n.answered,
		Boot: n.Boot, Booted: n.Booted, Now: n.Now,
	})
	n.allocated = nil
	if n.runtime.Current {
		n.answered = true
	}
}

// decide matches the policies against the hardware, applies the ledger to the devices that it finds, and sets n.Outcome.
func (n *Node) decide() {
	// A policy that has moved from DRA to the device-plugin API stays on DRA while DRA still serves its extended resource to a pod.
	policies, _ := n.Ledger.DeferAPIChanges(n.Policies)
	issued, names := n.Ledger.Issued() // These are the devices and USB names that earlier syncs gave out.
	resources, finder := device.Resolve(device.Input{
		Policies: policies, View: View(n.Host), Issued: issued, USBNames: names, Marks: n.Ledger.Marks, CDI: n.CDI, LinkAll: n.OwnNodes,
	})
	in := ledger.Input{
		Plugin: n.Writer.Plugin, Resources: resources, Ledger: n.Ledger, Runtime: &n.runtime, Live: n.Live, Results: n.results,
		Restrictions: n.Restrictions, Changing: n.Changing, Fit: catalog.Fit, Boot: n.Boot, Now: n.Now,
	}
	in.Sightings = ledger.Look(finder, in) // ledger.Sync reads nothing from the host, so Look does that first.
	n.Outcome = ledger.Sync(in)
}

// store sets n.Ledger to l as it would be after being written to disk and read back.
func (n *Node) store(l ledger.Ledger) {
	n.t.Helper()
	stored, err := json.Marshal(l)
	testenv.Require(n.t, err)
	n.Ledger = ledger.Ledger{}
	testenv.Require(n.t, json.Unmarshal(stored, &n.Ledger))
	testenv.Require(n.t, n.Ledger.Valid())
}

// changeContainers gives each running container the device files that the last decision wants for it. It reports whether the result for any
// container differs from the previous one.
func (n *Node) changeContainers() (changed bool) {
	if !n.Live {
		return false
	}
	for _, target := range n.Outcome.Targets {
		for _, p := range n.pods {
			if p.IsRunning() && p.Container.ID == target.Container.ID {
				if p.change(target) {
					changed = true
				}
			}
		}
	}
	return changed
}

// Device returns a device of the last sync, and ends the test if there is none.
func (n *Node) Device(policyName, id string) *device.Device {
	n.t.Helper()
	d := device.Find(n.Outcome.Resources, Ref(policyName, id))
	if d == nil {
		n.t.Fatalf("%s has no device %s among %q", policyName, id, Describe(n.Outcome.Resources))
	}
	return d
}

// Offers reports whether a device was healthy in the last sync.
func (n *Node) Offers(policyName, id string) bool {
	d := device.Find(n.Outcome.Resources, Ref(policyName, id))
	return d != nil && d.Healthy()
}

// Restart simulates a new plugin process, which has yet to hear from the runtime.
func (n *Node) Restart() { n.runtime, n.answered = cri.Snapshot{}, false }

// LoseLedger removes the plugin's files, and restarts it.
func (n *Node) LoseLedger() {
	n.Ledger = ledger.Ledger{}
	testenv.Require(n.t, os.RemoveAll(n.Writer.Plugin.StateDir))
	testenv.Require(n.t, os.RemoveAll(n.Writer.CDIDir))
	n.Restart()
}

// LoseCheckpoint makes the kubelet forget what it has given to pods.
func (n *Node) LoseCheckpoint() {
	n.Kubelet.Allocations, n.Kubelet.Claims = []checkpoint.Allocation{}, map[string]checkpoint.Claim{}
}

// Reboot stops all pods while the plugin is not looking, and starts a new boot.
func (n *Node) Reboot() {
	for _, p := range n.pods {
		p.Stop()
	}
	n.Booted = n.Now.Add(time.Minute)
	n.Boot, n.Now = n.Boot+"+", n.Booted.Add(time.Minute)
	testenv.Require(n.t, os.RemoveAll(n.Writer.CDIDir))
	n.Restart()
}
