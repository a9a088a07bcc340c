package fakenode

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	"github.com/nodefit/nodefit/plugin/internal/live"
)

// Pod is a pod that runs one container at a time.
type Pod struct {
	node *Node
	// Name is also the pod's UID.
	Name string
	// Holder is the plugin's record of what the pod was given, as Allocate or Prepare made it. Later syncs do not update this copy.
	Holder *ledger.Holder

	// Allocation and HostPaths are the plugin's reply to Allocate, which the kubelet replays at each container start.
	// HostPaths maps a device file's path in the container to the path on the host that the reply names.
	checkpoint.Allocation
	HostPaths map[string]string

	// HasSandbox is true if the runtime lists the pod, and Ready if that sandbox runs.
	HasSandbox, Ready bool
	// Container is the last one that was started, and Files are the device files that it can open, by path.
	Container *cri.Container
	Files     map[string]host.Number
}

// IsRunning reports whether the pod's container is running.
func (p *Pod) IsRunning() bool { return p.Container != nil && p.Container.State == cri.Running }

// snapshot returns the pod as the runtime would list it.
func (p *Pod) snapshot() *cri.Pod {
	pod := &cri.Pod{UID: p.Name, Namespace: Namespace, Name: p.Name, Alive: p.Ready || p.IsRunning()}
	if p.Container != nil {
		pod.Containers = []*cri.Container{new(*p.Container)}
	}
	return pod
}

// Start makes the sandbox ready, and then replaces the container with a new one, as a runtime would make it.
func (p *Pod) Start() error {
	p.Exit()
	p.HasSandbox, p.Ready = true, true
	spec, err := p.spec()
	if err != nil {
		return err
	}
	p.Files = map[string]host.Number{}
	for _, d := range spec.Devices {
		p.Files[d.Path] = d.Number
	}
	n := p.node
	n.Now = n.Now.Add(time.Millisecond) // Advance the fake clock, so that each container has its own ID and creation time.
	p.Container = &cri.Container{
		ID: fmt.Sprint(p.Name, n.Now.UnixNano()), Name: p.Allocation.Container, State: cri.Running, Created: n.Now,
		Annotations: p.Annotations, Spec: spec,
	}
	return nil
}

// spec returns the device files, mounts and variables that a runtime would give a new container now. They come from the stored reply and
// from the CDI specs that the reply names.
func (p *Pod) spec() (*cri.Spec, error) {
	spec := &cri.Spec{Env: map[string]string{}, Mounts: []string{"/etc/hosts"}}
	hostPaths := maps.Clone(p.HostPaths)
	for _, name := range p.CDINames {
		edits, found := p.node.Edits(name)
		if !found {
			return nil, errors.New("there is no CDI device " + name)
		}
		for _, node := range edits.DeviceNodes {
			hostPaths[node.Path] = node.HostPath
		}
		for _, mount := range edits.Mounts {
			spec.Mounts = append(spec.Mounts, mount.HostPath)
		}
		for _, variable := range edits.Env {
			name, value, _ := strings.Cut(variable, "=")
			spec.Env[name] = value
		}
	}
	for _, path := range slices.Sorted(maps.Keys(hostPaths)) {
		number, err := p.node.NumberAt(hostPaths[path])
		if err != nil {
			return nil, err
		}
		spec.Devices = append(spec.Devices, cri.Device{Path: path, Number: number})
	}
	return spec, nil
}

// MustStart ends the test if [Pod.Start] fails.
func (p *Pod) MustStart() {
	p.node.t.Helper()
	testenv.Require(p.node.t, p.Start())
}

// Exit ends the container, and leaves the sandbox.
func (p *Pod) Exit() {
	if p.Container != nil {
		p.Container.State, p.Files = cri.Exited, nil
	}
}

// Stop ends the container and the sandbox.
func (p *Pod) Stop() {
	p.Exit()
	p.Ready = false
}

// Delete removes the pod. Its entries stay in the checkpoint, since the kubelet writes nothing then.
func (p *Pod) Delete() {
	p.Stop()
	p.HasSandbox = false
	delete(p.node.Kubelet.Pods, p.Name)
}

// Forget removes the pod from the kubelet's records, whether or not its container still runs.
func (p *Pod) Forget() {
	kubelet := &p.node.Kubelet
	kubelet.Allocations = slices.DeleteFunc(kubelet.Allocations, func(a checkpoint.Allocation) bool { return a.PodUID == p.Name })
	for uid, claim := range kubelet.Claims {
		claim.PodUIDs = slices.DeleteFunc(claim.PodUIDs, func(user string) bool { return user == p.Name })
		kubelet.Claims[uid] = claim
		if len(claim.PodUIDs) == 0 {
			delete(kubelet.Claims, uid)
		}
	}
}

// change stands in for package live, which changes running containers. It gives the container the device files that target lists. If a
// test has set the error [Node.Stuck], it fails with that instead. It reports whether the result differs from the container's previous one.
func (p *Pod) change(target live.Target) bool {
	n := p.node
	previous, hadResult := n.results[p.Container.ID]
	if n.Stuck != nil {
		n.results[p.Container.ID] = stuckResult(target, n.Stuck)
		failedBefore := hadResult && previous.Err != nil
		return !failedBefore
	}
	result := p.setFiles(target)
	n.results[p.Container.ID] = result
	succeededBefore := hadResult && previous.Err == nil
	return !succeededBefore || !slices.Equal(previous.Numbers, result.Numbers)
}

// stuckResult returns the result of a change that failed, after which the container still has the devices that it started with.
func stuckResult(target live.Target, err error) live.Result {
	var numbers []host.Number
	for _, d := range target.Given {
		numbers = append(numbers, d.Number)
	}
	return live.Result{Numbers: numbers, Usable: numbers, Err: err}
}

// setFiles replaces the plugin's files in the container with those that a target wants.
func (p *Pod) setFiles(target live.Target) (result live.Result) {
	p.Files = map[string]host.Number{}
	for _, d := range p.Container.Devices {
		if !slices.Contains(target.Given, d) { // A device that the plugin did not give stays.
			p.Files[d.Path] = d.Number
		}
	}
	for _, file := range target.Want {
		p.Files[file.Path] = file.Number
		result.Numbers = append(result.Numbers, file.Number)
	}
	return result
}

// Has fails the test unless the container has just these device files, in order of path and without /dev/: "ttyUSB0=188:0".
func (p *Pod) Has(want ...string) {
	p.node.t.Helper()
	var got []string
	for _, path := range slices.Sorted(maps.Keys(p.Files)) {
		got = append(got, strings.TrimPrefix(path, "/dev/")+"="+p.Files[path].String())
	}
	if !slices.Equal(got, want) {
		p.node.t.Errorf("pod %s has %q, want %q", p.Name, got, want)
	}
}

// Users returns the entries in which the last sync reports a container of this pod as holding a device.
func (p *Pod) Users() (users []ledger.User) {
	for _, report := range p.node.Outcome.Reports {
		for _, user := range report.Users {
			if user.Pod.UID == p.Name {
				users = append(users, user)
			}
		}
	}
	return users
}

// NumberAt returns the number of the device file that a path from a reply or a CDI spec leads to.
func (n *Node) NumberAt(path string) (number host.Number, err error) {
	if strings.HasPrefix(path, n.Writer.Plugin.StateDir+"/links/") { // Follow the plugin's symlink to a device file.
		if path, err = os.Readlink(path); err != nil {
			return number, err
		}
	}
	if strings.HasPrefix(path, n.Writer.Plugin.StateDir) { // The plugin's own device files are plain files here, with the number as JSON.
		content, err := os.ReadFile(path)
		if err != nil {
			return number, err
		}
		err = json.Unmarshal(content, &number)
		return number, err
	}
	file := View(n.Host).File(path)
	if !file.IsDevice() {
		return number, errors.New(path + " is no device file")
	}
	return file.Number(), nil
}

// Edits searches the CDI specs that the plugin has written for a device, given as <kind>=<name>, and returns its container edits.
func (n *Node) Edits(name string) (specs.ContainerEdits, bool) {
	n.t.Helper()
	paths, err := filepath.Glob(filepath.Join(n.Writer.CDIDir, "*.json"))
	testenv.Require(n.t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		testenv.Require(n.t, err)
		var spec specs.Spec
		testenv.Require(n.t, json.Unmarshal(content, &spec))
		for _, d := range spec.Devices {
			if spec.Kind+"="+d.Name == name {
				return d.ContainerEdits, true
			}
		}
	}
	return specs.ContainerEdits{}, false
}
