package plugin_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	"sigs.k8s.io/yaml"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/stubruntime"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const cdiDir = "/var/run/cdi"

// container is what a runtime makes of some CDI names.
type container struct {
	// files has "container path=host path" for each device file.
	files  []string
	env    []string
	mounts []*specs.Mount
}

// cdiSpecs returns the paths of the files that a runtime would read.
func (r *rig) cdiSpecs() []string {
	paths, err := filepath.Glob(r.host.Path(cdiDir) + "/*.json")
	r.must(err)
	return paths
}

// cdiDevices reads the specs as a runtime does, with a strict YAML parser, and returns their devices by qualified name.
func (r *rig) cdiDevices() (map[string]specs.ContainerEdits, error) {
	devices := map[string]specs.ContainerEdits{}
	for _, path := range r.cdiSpecs() {
		content, err := os.ReadFile(path)
		if os.IsNotExist(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		var spec specs.Spec
		r.must(yaml.UnmarshalStrict(content, &spec))
		r.must(specs.ValidateVersion(&spec))
		for _, d := range spec.Devices {
			name := spec.Kind + "=" + d.Name
			if _, twice := devices[name]; twice {
				return nil, fmt.Errorf("%s is in two specs", name)
			}
			devices[name] = d.ContainerEdits
		}
	}
	return devices, nil
}

// startContainer does what a runtime does with the CDI names that the kubelet has stored.
func (r *rig) startContainer(names []string) (c container, err error) {
	devices, err := r.cdiDevices()
	if err != nil {
		return c, err
	}
	root, err := filepath.EvalSymlinks(r.host.Root)
	r.must(err)
	for _, name := range names {
		edits, found := devices[name]
		if !found {
			return c, fmt.Errorf("no spec has %s", name)
		}
		c.env, c.mounts = append(c.env, edits.Env...), append(c.mounts, edits.Mounts...)
		for _, node := range edits.DeviceNodes {
			resolved, err := filepath.EvalSymlinks(root + node.HostPath) // Join would drop the ".." that follows a symlink.
			if err != nil {
				return c, err
			}
			c.files = append(c.files, node.Path+"="+strings.TrimPrefix(resolved, root))
		}
	}
	return c, nil
}

// expectFiles waits until a container with these CDI names gets just these files. With none, it waits until the container cannot start.
func (r *rig) expectFiles(names []string, files ...string) (c container) {
	r.Helper()
	testenv.Eventually(r, patience, func() (err error) {
		c, err = r.startContainer(names)
		if (err != nil) != (len(files) == 0) || err == nil && !slices.Equal(c.files, files) {
			return fmt.Errorf("the container gets %q, want %q: %w", c.files, files, err)
		}
		return nil
	})
	return c
}

// startRuntime gives the node a runtime.
func (r *rig) startRuntime(product stubruntime.Product) {
	socket := "/run/containerd/containerd.sock"
	if product.Name == "cri-o" {
		socket = "/run/crio/crio.sock"
	}
	r.runtime = stubruntime.New(r.dir+socket, product)
	r.must(r.runtime.Start())
	r.Cleanup(r.runtime.Stop)
}

// awaitRuntime waits until the plugin reports that the runtime answers, or that it does not.
func (r *rig) awaitRuntime(answers bool) {
	r.Helper()
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool { return report.GetHoldersKnown() == answers })
}

func podNamed(name string) stubruntime.Pod {
	return stubruntime.Pod{UID: name + "-uid", Namespace: "default", Name: name}
}

// run starts a pod's container from a reply that the kubelet has stored, and returns its ID.
func (r *rig) run(pod string, reply *deviceplugin.ContainerAllocateResponse) string {
	r.Helper()
	var names []string
	for _, d := range reply.GetCdiDevices() {
		names = append(names, d.GetName())
	}
	c, err := r.startContainer(names)
	r.must(err)
	c.files = append(c.files, r.replay(reply)...)
	return r.runContainer(pod, c, reply.GetAnnotations())
}

func (r *rig) runContainer(pod string, c container, annotations map[string]string) string {
	r.Helper()
	made := stubruntime.Container{Pod: podNamed(pod), Name: "main", Annotations: annotations, Env: c.env}
	for _, mount := range c.mounts {
		made.Mounts = append(made.Mounts, mount.HostPath)
	}
	for _, file := range c.files {
		path, hostPath, _ := strings.Cut(file, "=")
		var info unix.Stat_t
		r.must(unix.Stat(r.host.Path(hostPath), &info))
		if info.Mode&unix.S_IFMT == unix.S_IFCHR { // Without root, a fake host has FIFOs.
			made.Devices = append(made.Devices, stubruntime.Device{Path: path, Type: "c", Major: unix.Major(info.Rdev), Minor: unix.Minor(info.Rdev)})
		}
	}
	return r.runtime.Run(made)
}

// holdersIn returns "pod/container" for each holder in a report.
func holdersIn(report *nodefitv1.WatchDevicesResponse) (holders []string) {
	for _, resource := range slices.Concat(report.GetResources(), report.GetWithdrawn()) {
		for _, d := range resource.GetDevices() {
			for _, h := range d.GetHolders() {
				holders = append(holders, h.GetPod()+"/"+h.GetContainer())
			}
		}
	}
	return holders
}

// expectHolders waits until the plugin reports just these holders, each as "pod/container".
func (r *rig) expectHolders(holders ...string) {
	r.Helper()
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool { return slices.Equal(holdersIn(report), holders) })
}
