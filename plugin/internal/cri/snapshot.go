package cri

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Snapshot is what the runtime last said. It must not be changed. The zero Snapshot is that of a node with no runtime.
type Snapshot struct {
	// Current is true if the runtime answered when it was last asked.
	Current bool
	// Awaited is true while a runtime seems to be there, and has yet to answer for the first time.
	Awaited bool
	// Problem says why the runtime did not answer.
	Problem string
	// CDI says whether the runtime reads CDI specs.
	CDI Support
	// Pods lists, by UID, each pod that has a sandbox or a container, running or not.
	Pods map[string]*Pod
}

// Unread returns an error about one of the containers that could not be inspected, or nil.
func (s *Snapshot) Unread() error {
	for _, uid := range slices.Sorted(maps.Keys(s.Pods)) {
		pod := s.Pods[uid]
		for _, c := range pod.Containers {
			if c.inspectionFailed() {
				return fmt.Errorf("inspect container %s of pod %s/%s: %s", c.Name, pod.Namespace, pod.Name, c.Unread)
			}
		}
	}
	return nil
}

// Support says whether the runtime has a feature.
type Support string

// The answers.
const (
	Unknown Support = ""
	On      Support = "on"
	Off     Support = "off"
)

// Pod is a pod as the runtime knows it.
type Pod struct {
	UID, Namespace, Name string
	// Alive is true if it has a sandbox that is ready, or a container that runs.
	Alive bool
	// Containers lists the running containers, and the newest run of each container name.
	Containers []*Container
}

// Container is one run of a container.
type Container struct {
	ID, Name string
	State    State
	Created  time.Time
	// Annotations are the ones that device plugins have set under nodefit's domain. A pod's author cannot set them.
	Annotations map[string]string
	*Spec
}

// inspectionFailed reports whether the container could not be inspected, which [Spec.Unread] says, and has not exited.
func (c *Container) inspectionFailed() bool { return c.Unread != "" && c.State != Exited }

// State is how far a container has come.
type State int

// The states.
const (
	Exited State = iota
	Created
	Running
)

// Spec is what the runtime made a container with. It is empty if the runtime does not say.
type Spec struct {
	// Unread says why the container could not be inspected. The other fields are then as they last were.
	Unread string
	// PID is the host's ID for the container's first process, if the container was running when last inspected.
	PID int
	// Cgroup is an absolute path. With the systemd cgroup driver, it has the form slice:prefix:name instead.
	Cgroup string
	// Devices is empty for a privileged container.
	Devices []Device
	// Privileged is true if it may open any device.
	Privileged bool
	// Isolated is true if it runs on a kernel of its own, as under Kata or gVisor.
	Isolated bool
	// Mounts lists the host paths of its bind mounts.
	Mounts []string
	// Env keeps only the variables with a claim's record (see [ClaimsDir]), since a pod's author could make the others any size.
	Env map[string]string
}

// ClaimsDir is the name of a directory in the plugin's state. A container that uses a ResourceClaim mounts a file from there, and gets an
// environment variable with the record of its devices. Together they let the plugin recover that record from the runtime.
const ClaimsDir = "claims"

// VariableFor returns the name of the variable that goes with a claim's mounted file, or "" for any other mount. For example,
// .../claims/ab12.json gives NODEFIT_HOLDER_AB12.
func VariableFor(mount string) string {
	token, isJSON := strings.CutSuffix(path.Base(mount), ".json")
	if !isJSON || path.Base(path.Dir(mount)) != ClaimsDir {
		return ""
	}
	return "NODEFIT_HOLDER_" + strings.ToUpper(token)
}

// Device is a device file that the runtime made in a container.
type Device struct {
	Path   string
	Number host.Number
}
