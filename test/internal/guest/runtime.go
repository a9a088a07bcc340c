package guest

import (
	"context"

	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The guest's RuntimeClasses. A pod with none runs under runc.
const (
	// Crun runs a pod under crun.
	Crun = "crun"
	// Isolated is runc under the name of gVisor's handler. The plugin therefore believes that these containers have a kernel of their own,
	// and does not change their devices while they run.
	Isolated = "runsc"
)

const containerdConfig = "/etc/containerd/config.toml"

// runtimeHandlers is appended to the file containerdConfig, and defines a handler for each RuntimeClass.
const runtimeHandlers = `[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.` + Crun + `]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true, BinaryName = "/usr/bin/crun"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.` + Isolated + `]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true}
`

func (g *Guest) addRuntimeClasses(ctx context.Context) error {
	for _, name := range []string{Crun, Isolated} {
		if err := g.cluster.Client.Create(ctx, &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Handler: name}); err != nil {
			return err
		}
	}
	return nil
}
