package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// A Component is one of the cluster's daemons.
type Component string

// The components, named after their programs.
const (
	Etcd              Component = "etcd"
	APIServer         Component = "kube-apiserver"
	ControllerManager Component = "kube-controller-manager"
	Scheduler         Component = "kube-scheduler"
	Containerd        Component = "containerd"
	Kubelet           Component = "kubelet"
)

// Start starts the components together, and waits for those that can be probed to answer.
func (c *Cluster) Start(ctx context.Context, components ...Component) error {
	for _, component := range components {
		if component == Kubelet { // The kubelet exits if containerd does not answer.
			if err := c.await(ctx, Containerd); err != nil {
				return err
			}
		}
		// c.box is the sandbox that serves as the node. It knows a daemon by the name of its program.
		if err := c.box.Start(ctx, append([]string{string(component)}, c.flags[component]...)...); err != nil {
			return err
		}
	}
	for _, component := range components {
		if err := c.await(ctx, component); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) await(ctx context.Context, component Component) error {
	if err := testenv.Poll(ctx, Timeout, func() error { return c.probe(ctx, component) }); err != nil {
		return fmt.Errorf("start %s: %w\n%s", component, err, testenv.Tail(c.LogFile(component), 20))
	}
	return nil
}

func (c *Cluster) probe(ctx context.Context, component Component) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var err error
	switch component {
	case Etcd:
		_, err = c.Exec(ctx, "busybox", "wget", "-qO-", etcdURL+"/health")
	case APIServer:
		err = c.discovery.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	case Containerd:
		_, err = c.Exec(ctx, "ctr", "version")
	case Kubelet:
		_, err = c.Exec(ctx, "busybox", "wget", "-qO-", "http://127.0.0.1:10248/healthz")
	case ControllerManager, Scheduler: // These have no endpoint to probe. Tests wait for their effects instead.
	}
	return err
}

// Stop kills the components, as a crash would. Containers keep running.
func (c *Cluster) Stop(ctx context.Context, components ...Component) error {
	for _, component := range components {
		if err := c.box.Kill(ctx, string(component)); err != nil {
			return err
		}
	}
	return nil
}

// Restart is Stop, then Start.
func (c *Cluster) Restart(ctx context.Context, components ...Component) error {
	if err := c.Stop(ctx, components...); err != nil {
		return err
	}
	return c.Start(ctx, components...)
}

// Pause freezes a component while meanwhile runs. Unlike a restarted component, it keeps what it has in memory.
func (c *Cluster) Pause(ctx context.Context, component Component, meanwhile func()) (err error) {
	out, err := c.Exec(ctx, "busybox", "pidof", string(component)) // The node sees only its own processes.
	if err != nil {
		return err
	}
	signal := func(name string) error {
		_, err := c.Exec(ctx, append([]string{"busybox", "kill", name}, strings.Fields(out)...)...)
		return err
	}
	if err := signal("-STOP"); err != nil {
		return err
	}
	defer func() { err = signal("-CONT") }()
	meanwhile()
	return nil
}

// LogFile returns the path of a component's output, across its restarts.
func (c *Cluster) LogFile(component Component) string { return c.box.LogFile(string(component)) }

// Reboot kills the kubelet and every container, calls meanwhile, and starts the kubelet again. As after a real reboot, the kubelet then
// admits every pod anew, before any plugin that runs in a pod is back.
func (c *Cluster) Reboot(ctx context.Context, meanwhile func()) error {
	if err := c.Stop(ctx, Kubelet); err != nil {
		return err
	}
	// Kill containers until a round finds none.
	err := testenv.Poll(ctx, Timeout, func() error {
		tasks, err := c.Exec(ctx, "ctr", "--namespace=k8s.io", "tasks", "list", "--quiet")
		for task := range strings.FieldsSeq(tasks) {
			_, _ = c.Exec(ctx, "ctr", "--namespace=k8s.io", "tasks", "kill", "--all", "--signal=SIGKILL", task) // It may have just ended.
			err = fmt.Errorf("the container %s is still there", task)
		}
		return err
	})
	if err != nil {
		return err
	}
	meanwhile()
	return c.Start(ctx, Kubelet)
}
