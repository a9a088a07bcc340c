package doctor

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
)

const setups = "hostsetups.nodefit.io"

func (r *reader) readSetups(ctx context.Context) {
	if r.WithSetup {
		each(ctx, r, r.clients.Nodefit, setups, "", func(o *v1alpha1.HostSetup) { r.setups = append(r.setups, devices.NewSetup(o)) })
		return
	}
	// Ignore errors: with host setup off, the CRD may be missing, and the user needs no right to read HostSetups.
	_ = fleet.Each(ctx, fleet.Source{Client: r.clients.Nodefit, Resource: "hostsetups"}, func(o *metav1.PartialObjectMetadata) {
		r.setups = append(r.setups, &devices.Setup{HostSetup: &v1alpha1.HostSetup{ObjectMeta: o.ObjectMeta}})
	})
}

// checkSetups goes by the nodes' reports, because the controller may be down.
func checkSetups(f *facts, c *Check) {
	for _, s := range f.setups {
		if !f.WithSetup {
			c.add(Error, "", "Upgrade the chart with setup.enabled=true.", "HostSetup %s has no effect, since host setup is off", s.Name)
		}
		for _, fault := range s.Faults {
			c.add(Error, "", "Edit it. Until then nodes keep its last good version, if any.", "HostSetup %s is invalid: %v", s.Name, fault)
		}
	}
	if !f.WithSetup {
		return
	}
	for _, n := range f.nodes {
		if n.Labels[v1alpha1.SetupLabel] != "" && !n.offline {
			n.checkSetupPod(f, c)
		}
		n.checkSetupReport(f, c)
	}
}

func (n *nodeInfo) checkSetupReport(f *facts, c *Check) {
	var report *devices.Report
	if n.devices != nil {
		report = devices.NewReport(n.devices)
	}
	for _, s := range f.setups {
		if s.Selects(labels.Set(n.Labels)) && s.On(report) == nil {
			c.add(Warning, n.Name, "If that lasts, fix the node's pods.", "the report lacks the last edit of HostSetup %s", s.Name)
		}
	}
	for _, reported := range report.Setups() {
		problem := devices.DescribeSetup(&reported)
		switch reported.State {
		case setup.Failed:
			c.add(Error, n.Name, "Fix the cause, and edit the HostSetup. Until then it rolls out no further.", "%s", problem)
		case setup.Waiting:
			c.add(Warning, n.Name, "Delete or move the holders, when it suits them.", "%s", problem)
		case setup.Refused:
			c.add(Warning, n.Name, "Narrow the HostSetup's selectors, or remove the cause.", "%s", problem)
		default:
		}
	}
}

func (n *nodeInfo) checkSetupPod(f *facts, c *Check) {
	if n.setupPod == nil {
		fix := fmt.Sprintf("Run kubectl describe daemonset --namespace %s --selector %s=setup", f.Namespace, componentLabel)
		c.add(Error, n.Name, fix, "the node has no pod of nodefit-setup")
	} else if !isReady(n.setupPod) {
		why, fix := diagnose(n.setupPod)
		c.add(Error, n.Name, fix, "the pod of nodefit-setup is not ready: %s", why)
	}
}
