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

// setups is the API resource of HostSetups, as kubectl names it.
const setups = "hostsetups.nodefit.io"

// readSetups reads the HostSetups. If host setup is off, it reads only their metadata, so that checkSetups can say that
// they have no effect.
func (r *reader) readSetups(ctx context.Context) {
	if r.target.WithSetup {
		each(ctx, r, r.clients.Nodefit, setups, metav1.NamespaceAll, func(o *v1alpha1.HostSetup) {
			r.facts.setups = append(r.facts.setups, devices.NewSetup(o))
		})
		return
	}
	// Ignore errors: with host setup off, the CRD may be missing, and the user needs no right to read HostSetups.
	_ = fleet.Each(ctx, fleet.Source{Client: r.clients.Nodefit, Resource: "hostsetups"}, func(o *metav1.PartialObjectMetadata) {
		r.facts.setups = append(r.facts.setups, &devices.Setup{HostSetup: &v1alpha1.HostSetup{ObjectMeta: o.ObjectMeta}})
	})
}

// checkSetups checks that each HostSetup is valid, and that its nodes have applied it. It relies on the nodes' own reports
// and not on the HostSetup's status, because the controller, which writes that status, may be down.
func checkSetups(f *facts, c *Check) {
	const noNode = "" // These findings are about the HostSetup itself.
	for _, s := range f.setups {
		if !f.target.WithSetup {
			c.add(Error, noNode, "HostSetup %s has no effect, since host setup is off", s.Name).
				withFix("Upgrade the chart with setup.enabled=true.")
		}
		for _, fault := range s.Faults {
			c.add(Error, noNode, "HostSetup %s is invalid: %v", s.Name, fault).
				withFix("Edit it. Until then nodes keep its last good version, if any.")
		}
	}
	if !f.target.WithSetup {
		return
	}
	for _, n := range f.nodes {
		needsSetupPod := n.Labels[v1alpha1.SetupLabel] != ""
		if needsSetupPod && !n.offline {
			n.checkSetupPod(f, c)
		}
		n.checkSetupReport(f, c)
	}
}

func (n *nodeInfo) checkSetupPod(f *facts, c *Check) {
	if n.setupPod == nil {
		fix := fmt.Sprintf("Run kubectl describe daemonset --namespace %s --selector %s=setup", f.target.Namespace, componentLabel)
		c.add(Error, n.Name, "the node has no pod of nodefit-setup").withFix(fix)
	} else if !isReady(n.setupPod) {
		why, fix := diagnose(n.setupPod)
		c.add(Error, n.Name, "the pod of nodefit-setup is not ready: %s", why).withFix(fix)
	}
}

func (n *nodeInfo) checkSetupReport(f *facts, c *Check) {
	var report *devices.Report // A nil report lists no HostSetups.
	if n.nodeDevices != nil {
		report = devices.NewReport(n.nodeDevices)
	}
	for _, s := range f.setups {
		nodeHasSeenIt := s.On(report) != nil // On returns the node's progress with the HostSetup's current generation.
		if s.Selects(labels.Set(n.Labels)) && !nodeHasSeenIt {
			c.add(Warning, n.Name, "the report lacks the last edit of HostSetup %s", s.Name).
				withFix("If that lasts, fix the node's pods.")
		}
	}
	for _, reported := range report.Setups() {
		problem := devices.DescribeSetup(&reported)
		switch reported.State {
		case setup.Failed:
			c.add(Error, n.Name, "%s", problem).
				withFix("Fix the cause, and edit the HostSetup. Until then it rolls out no further.")
		case setup.Waiting:
			c.add(Warning, n.Name, "%s", problem).withFix("Delete or move the holders, when it suits them.")
		case setup.Refused:
			c.add(Warning, n.Name, "%s", problem).withFix("Narrow the HostSetup's selectors, or remove the cause.")
		default:
		}
	}
}
