package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/adopt"
	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/cli/internal/preview"
	"github.com/nodefit/nodefit/controller/internal/fleet"
)

// survey is the part of the adopt command that talks to nodes. It asks them which hardware is behind a workload's host
// paths, for example which USB stick /dev/ttyUSB0 is. Each question is a Preview: an object with proposed policies, to
// which a node answers with the devices that those policies would have there.
type survey struct {
	app     *app
	cluster *cluster
	options *adoptOptions

	policies []*v1alpha1.DevicePolicy
	nodes    []encoded.Node
	// reports maps a node's name to its NodeDevices, reduced by outlineOf.
	// A report may be left over from an earlier Node of that name.
	reports map[string]*v1alpha1.NodeDevices
}

func (a *app) newSurvey(ctx context.Context, c *cluster, o *adoptOptions) (*survey, error) {
	s := &survey{app: a, cluster: c, options: o, reports: map[string]*v1alpha1.NodeDevices{}}
	err := fleet.Each(ctx, c.ours("devicepolicies"), func(p *v1alpha1.DevicePolicy) { s.policies = append(s.policies, p) })
	if apierrors.IsNotFound(err) {
		return nil, errors.New("nodefit is not installed in this cluster: install it, so that its nodes can say what the paths are, or give --offline")
	} else if err != nil {
		return nil, err
	}
	readReports := func(ctx context.Context) error {
		return fleet.Each(ctx, c.ours("nodedevices"), func(report *v1alpha1.NodeDevices) { s.reports[report.Name] = outlineOf(report) })
	}
	const everyNode = ""
	return s, a.readAtOnce(ctx, c.readNodes(everyNode, &s.nodes), readReports)
}

// outlineOf reduces a report to its owners and its resources that have a device, each with only the first device.
// That is enough to tell whose report it is, and which resources the node serves.
func outlineOf(report *v1alpha1.NodeDevices) *v1alpha1.NodeDevices {
	outline := new(v1alpha1.NodeDevices)
	outline.OwnerReferences = report.OwnerReferences
	for _, r := range report.Status.Resources {
		if len(r.Devices) > 0 {
			reduced := v1alpha1.Resource{Name: r.Name, Devices: []v1alpha1.Device{r.Devices[0]}}
			outline.Status.Resources = append(outline.Status.Resources, reduced)
		}
	}
	return outline
}

// adopt asks the nodes twice: what the workload's paths lead to, and then whether the new policies would serve that hardware.
func (s *survey) adopt(ctx context.Context, adopter *adopt.Adopter, w *adopt.Workload) (*adopt.Adoption, error) {
	probe, err := adopt.NewProbe(w) // The probe is a set of trial policies that select the workload's host paths.
	if err != nil {
		return nil, err
	}
	if probe.IsEmpty() {
		return adopter.Adopt(w, adopt.Placement{})
	}
	nodes, placement, err := s.chooseNodes(ctx, w)
	if err != nil {
		return nil, err
	}
	placement.Hosts, err = s.askProbe(ctx, nodes, probe)
	if err != nil {
		return nil, err
	}
	adopter.Existing = s.policies
	adoption, err := adopter.Adopt(w, placement)
	if err != nil || len(adopter.Policies) == 0 { // Adopt puts new policies in adopter.Policies. With none, there is nothing to check.
		return adoption, err
	}
	var answered []*corev1.Node
	for _, host := range placement.Hosts {
		answered = append(answered, host.Node)
	}
	return adoption, s.check(ctx, answered, adoption, adopter.Proposals())
}

// chooseNodes returns the nodes to ask: the node named by --node, else the nodes where the workload runs, else those where
// it could run. It fails if a node that must be asked has no report.
// The placement says whether the workload runs on the chosen nodes, and what is served on the other nodes that it fits.
func (s *survey) chooseNodes(ctx context.Context, w *adopt.Workload) (nodes []*corev1.Node, placement adopt.Placement, err error) {
	running, err := s.nodesRunning(ctx, w)
	if err != nil {
		return nil, placement, err
	}
	wanted := running // If this is empty, every node that the pod fits is asked.
	if s.options.node != "" {
		wanted = sets.New(s.options.node)
	}
	unreported := wanted.Clone()
	fitsPod := fitOf(w.Pod)
	for _, stored := range s.nodes {
		node, report := stored.Decode(), s.reports[stored.Name]
		hasReport := report != nil && fleet.Describes(report, node)
		if !hasReport {
			continue
		}
		unreported.Delete(node.Name)
		fits := fitsPod(node)
		shouldAsk := wanted.Has(node.Name) || (len(wanted) == 0 && fits)
		if shouldAsk {
			nodes = append(nodes, withNamesOnly(node))
		} else if fits {
			placement.Elsewhere = append(placement.Elsewhere, report.Status.Resources...)
		}
	}
	if len(unreported) > 0 {
		return nil, placement, noReport(sets.List(unreported)[0], "NodeDevices")
	}
	if len(nodes) == 0 {
		return nil, placement, errors.New("no pod of it runs, and nodefit runs on no node that it selects: give --node, or --offline")
	}
	// The first node speaks for all: either --node names just one, or the workload runs on all the chosen nodes or on none.
	placement.Runs = w.IsDaemonSet() || running.Has(nodes[0].Name)
	return nodes, placement, nil
}

// fitOf returns a test of whether a pod's nodeName, nodeSelector and node affinity allow a node.
func fitOf(pod *corev1.PodSpec) func(*corev1.Node) bool {
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *pod})
	return func(node *corev1.Node) bool {
		matches, _ := affinity.Match(node) // An invalid term matches no node.
		return matches && (pod.NodeName == "" || pod.NodeName == node.Name)
	}
}

// withNamesOnly returns a Node that has only its name and its hostname, which is all that an adoption needs.
func withNamesOnly(node *corev1.Node) *corev1.Node {
	labels := map[string]string{corev1.LabelHostname: node.Labels[corev1.LabelHostname]}
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: labels}}
}

// ownershipFields are the only fields of a pod that nodesRunning decodes. They say which workload owns the pod, and where it runs.
var ownershipFields = encoded.Choose[corev1.Pod](
	"ObjectMeta.Name", "ObjectMeta.Labels", "ObjectMeta.OwnerReferences", "ObjectMeta.DeletionTimestamp", "Spec.NodeName",
)

// nodesRunning returns the nodes on which a workload has a running pod.
func (s *survey) nodesRunning(ctx context.Context, w *adopt.Workload) (sets.Set[string], error) {
	names := sets.New[string]()
	if w.Live == nil { // The workload is only in a file, and not in the cluster.
		return names, nil
	}
	defer s.app.progress("Reading the pods")()
	running := fleet.Source{Client: s.cluster.clients.Core, Resource: "pods", Namespace: w.Namespace, FieldSelector: "status.phase=Running"}
	err := ownershipFields.Each(ctx, running, func(pod *corev1.Pod) {
		if w.Owns(pod) && pod.DeletionTimestamp == nil {
			names.Insert(pod.Spec.NodeName)
		}
	})
	return names, err
}

// askProbe asks nodes what a workload's paths lead to. It returns one adopt.Host, the decoded answer, for each node that answers.
func (s *survey) askProbe(ctx context.Context, nodes []*corev1.Node, probe *adopt.Probe) (hosts []*adopt.Host, err error) {
	answers := map[string]preview.Answer{}
	err = s.ask(ctx, nodes, probe.Policies, func(answer preview.Answer) { answers[answer.Report.Name] = answer })
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		answer, hasAnswered := answers[node.Name]
		if !hasAnswered {
			continue
		}
		host, err := probe.Host(node, answer)
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

// check asks the nodes whether they would serve an adoption's policies.
func (s *survey) check(ctx context.Context, nodes []*corev1.Node, adoption *adopt.Adoption, policies []v1alpha1.Proposal) error {
	answers := map[string]v1alpha1.PreviewAnswer{} // Keep only the answers: the reports around them are far larger.
	err := s.ask(ctx, nodes, policies, func(answer preview.Answer) { answers[answer.Report.Name] = answer.PreviewAnswer })
	errs := []error{err}
	for _, node := range nodes {
		errs = append(errs, adoption.Check(node.Name, preview.Answer{PreviewAnswer: answers[node.Name]}))
	}
	return errors.Join(errs...)
}

// ask sends a Preview of some policies, and calls take with each answer. It fails unless at least one node answers.
func (s *survey) ask(ctx context.Context, nodes []*corev1.Node, policies []v1alpha1.Proposal, take func(preview.Answer)) error {
	var names, hostnames []string
	for _, node := range nodes {
		names = append(names, node.Name)
		hostnames = append(hostnames, node.Labels[corev1.LabelHostname])
	}
	selector := corev1.LabelHostname + " in (" + strings.Join(hostnames, ",") + ")"
	if slices.Contains(hostnames, "") {
		selector = "" // A node without a hostname label cannot be selected, so ask all nodes.
	}
	spec := &v1alpha1.PreviewSpec{NodeSelectors: []string{selector}, DevicePolicies: policies}
	answered := sets.New[string]()
	done := s.app.progress("Asking the nodes")
	err := s.app.asker(s.cluster, s.options.timeout).Ask(ctx, spec, names, func(answer preview.Answer) {
		answered.Insert(answer.Report.Name)
		take(answer)
	})
	done()
	if err != nil {
		return fmt.Errorf("ask the nodes, which --offline does without: %w", err)
	}
	silent := strings.Join(slices.DeleteFunc(names, answered.Has), ", ")
	if len(answered) == 0 {
		return fmt.Errorf("no answer from %s in %s: kubectl nodefit doctor may say why", silent, s.options.timeout)
	}
	if silent != "" {
		s.app.warn("leaving out %s, which gave no answer in %s", silent, s.options.timeout)
	}
	return nil
}
