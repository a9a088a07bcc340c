package adopt

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/preview"
	"github.com/nodefit/nodefit/internal/kubename"
)

// This file turns drafts into finished DevicePolicies: it gives each a node selector and a name that is free. The results collect in
// adopter.Policies, while adopter.Existing are the cluster's policies. A "use" is a path by which a container reaches some hardware.

// A draft is a policy with no name and no node selector yet.
type draft struct {
	spec policy.Spec
	// nodes are the nodes that the policy was drafted for.
	nodes []*corev1.Node
	// isNodeSpecific is true if the policy is right only on those nodes.
	isNodeSpecific bool
	// expectsDevice is true if the policy must find a device on each of those nodes.
	expectsDevice bool
}

// propose turns the drafts for one piece of hardware into policies that all serve one resource, and makes the containers request it.
//
// Usually one draft fits all nodes. Its policy selects the workload's nodes unless it is node-specific, and may be shared with an earlier
// use. There are several drafts if the nodes differ, as when each has a stick with another serial number. Each policy then names its own
// nodes. None of those is shared, since an earlier policy would bring its own resource name.
func (a *adoptionBuilder) propose(uses []pathUse, drafts []draft) error {
	isOnlyDraft := len(drafts) == 1
	resource := ""
	for _, d := range drafts {
		// resource is empty for the first policy, so the resource is named after that policy. The later policies repeat the name.
		d.spec.ResourceName = resource
		d.spec.NodeSelector = a.workloadSelector()
		if d.isNodeSpecific || !isOnlyDraft {
			selector, err := selectorOf(d.nodes)
			if err != nil {
				return err
			}
			d.spec.NodeSelector = selector
			if a.workload.IsDaemonSet() {
				a.note("the policies for %s name their nodes, so on a new node the pod waits until that has one too", uses[0].hostPath)
			}
		}
		var p *v1alpha1.DevicePolicy
		if isOnlyDraft {
			p = a.adopter.joinOrAdd(a.nameFor(uses[0]), d.spec)
		} else {
			p = a.adopter.add(a.nameFor(uses[0]), d.spec)
		}
		if faults := policy.Validate(p.Name, &p.Spec); len(faults) > 0 {
			return fmt.Errorf("no policy can serve %s: %w", uses[0].hostPath, faults[0])
		}
		resource = p.Spec.Resource(p.Name)
		if d.expectsDevice { // Adoption.Check later fails if one of these nodes has no device of the resource.
			for _, node := range d.nodes {
				a.result.expected[node.Name] = append(a.result.expected[node.Name], resource)
			}
		}
	}
	a.request(uses, resource)
	return nil
}

// addDraft appends a draft. If an earlier draft has the same spec, that draft gets the nodes instead.
func addDraft(drafts []draft, d draft) []draft {
	for i := range drafts {
		if reflect.DeepEqual(drafts[i].spec, d.spec) {
			drafts[i].nodes = append(drafts[i].nodes, d.nodes...)
			return drafts
		}
	}
	return append(drafts, d)
}

// workloadSelector selects the same nodes as the workload's own nodeSelector and nodeName. It returns nil for all nodes.
func (a *adoptionBuilder) workloadSelector() *policy.Selector {
	pod := a.workload.Pod
	labels := map[string]string{}
	for key, value := range pod.NodeSelector {
		if !kubename.IsOwnKey(key) { // A policy may not select on nodefit's own labels.
			labels[key] = value
		}
	}
	// A policy selects only by labels, so nodeName becomes a hostname label. Hosts has just that node, unless it could not be asked.
	if pod.NodeName != "" && len(a.placement.Hosts) == 1 {
		if hostname := a.placement.Hosts[0].Node.Labels[corev1.LabelHostname]; hostname != "" {
			labels[corev1.LabelHostname] = hostname
		}
	}
	if len(labels) == 0 {
		return nil
	}
	return &policy.Selector{MatchLabels: labels}
}

// selectorOf selects just these nodes.
func selectorOf(nodes []*corev1.Node) (*policy.Selector, error) {
	var names []string
	for _, node := range nodes {
		name := node.Labels[corev1.LabelHostname]
		if name == "" {
			return nil, fmt.Errorf("node %s lacks the label %s, by which a policy would select it", node.Name, corev1.LabelHostname)
		}
		names = append(names, name)
	}
	if len(names) == 1 {
		return &policy.Selector{MatchLabels: map[string]string{corev1.LabelHostname: names[0]}}, nil
	}
	return &policy.Selector{MatchExpressions: []policy.Requirement{{Key: corev1.LabelHostname, Operator: "In", Values: names}}}, nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// nameFor names a policy after the workload and its volume, as in zigbee2mqtt-stick. If the use mounts no whole volume, the name
// of the file stands in for the volume. The name leaves room for a numeric suffix.
func (a *adoptionBuilder) nameFor(u pathUse) string {
	what := path.Base(u.containerPath)
	if u.mount != nil && u.mount.SubPath == "" && u.mount.SubPathExpr == "" {
		what = u.mount.Name
	}
	if !strings.HasPrefix(what, a.workload.name()) {
		what = a.workload.name() + "-" + what
	}
	name := notInName.ReplaceAllString(strings.ToLower(what), "-")
	const longest = kubename.MaxLength - len("-1000")
	if len(name) > longest {
		name = name[:longest]
	}
	return strings.Trim(name, "-")
}

// joinOrAdd adds a policy, unless an earlier use has already led to one for the same hardware and nodes. It then returns the earlier
// policy, and adds up their shares, so that both containers can hold the device at once, as they could before.
func (adopter *Adopter) joinOrAdd(name string, spec policy.Spec) *v1alpha1.DevicePolicy {
	for _, p := range adopter.Policies {
		if serveSameHardware(&p.Spec, &spec) {
			p.Spec.Udev = p.Spec.Udev || spec.Udev
			if shares := sharesOf(&p.Spec); shares < manyShares { // manyShares marks hardware that any number of containers may use.
				p.Spec.Shares = new(int32(shares + sharesOf(&spec)))
			}
			return p
		}
	}
	return adopter.add(name, spec)
}

// add adds a policy to adopter.Policies, with a number after its name if that name is taken.
func (adopter *Adopter) add(name string, spec policy.Spec) *v1alpha1.DevicePolicy {
	free := name
	for n := 2; adopter.isTaken(free, spec); n++ {
		free = fmt.Sprint(name, "-", n)
	}
	return adopter.put(free, spec)
}

func serveSameHardware(a, b *policy.Spec) bool {
	return a.Allocation == b.Allocation && reflect.DeepEqual(a.Devices, b.Devices) && reflect.DeepEqual(a.NodeSelector, b.NodeSelector)
}

// sharesOf returns how many shares a policy gives each device, unless the device's entry overrides that.
func sharesOf(spec *policy.Spec) int { return spec.SharesOf(&policy.Entry{}) }

// put appends a policy to adopter.Policies.
func (adopter *Adopter) put(name string, spec policy.Spec) *v1alpha1.DevicePolicy {
	p := &v1alpha1.DevicePolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "DevicePolicy"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       spec,
	}
	adopter.Policies = append(adopter.Policies, p)
	return p
}

// addUdev proposes to turn udev on in one of the cluster's policies. The proposal is a whole copy, since it is applied over the original.
func (adopter *Adopter) addUdev(name string) {
	for _, existing := range adopter.Existing {
		if existing.Name == name {
			p := adopter.put(name, existing.Spec)
			p.Spec.Udev = true
			p.Labels = existing.Labels
			p.Annotations = maps.Clone(existing.Annotations)
			delete(p.Annotations, corev1.LastAppliedConfigAnnotation)
		}
	}
}

// isTaken reports whether a new policy cannot have a name. It cannot if it would overwrite another policy, or if another policy already
// serves the resource nodefit.io/<name>. Overwriting an existing policy with the same spec changes nothing, and so is allowed.
func (adopter *Adopter) isTaken(name string, spec policy.Spec) bool {
	if adopter.proposed(name) != nil {
		return true
	}
	for _, p := range adopter.Existing {
		if p.Name == name {
			return !reflect.DeepEqual(p.Spec, spec)
		}
	}
	for _, p := range adopter.Existing {
		if p.Spec.Resource(p.Name) == policy.Domain+"/"+name {
			return true
		}
	}
	return false
}

// proposed returns the policy of that name in adopter.Policies, or nil.
func (adopter *Adopter) proposed(name string) *v1alpha1.DevicePolicy {
	for _, p := range adopter.Policies {
		if p.Name == name {
			return p
		}
	}
	return nil
}

// Proposals returns the policies in the form that a Preview takes, so that nodes can be asked whether they would serve them.
func (adopter *Adopter) Proposals() (all []v1alpha1.Proposal) {
	for _, p := range adopter.Policies {
		all = append(all, proposalOf(p.Name, p.Spec))
	}
	return all
}

// Check takes a node's answer to a Preview of the policies. It fails if the workload would not get its devices there.
func (result *Adoption) Check(node string, answer preview.Answer) error {
	var errs []error
	for _, refusal := range answer.Refusals {
		errs = append(errs, fmt.Errorf("node %s would refuse %s", node, refusal))
	}
	for _, r := range answer.Resources {
		if !slices.Contains(result.expected[node], r.Name) {
			continue
		}
		if len(r.Devices) == 0 {
			errs = append(errs, fmt.Errorf("the policy %s would have no device on %s: %s", r.Policy, node, strings.Join(r.Notes, "; ")))
		}
		for _, d := range r.Devices {
			if !d.Healthy {
				result.Notes = append(result.Notes, fmt.Sprintf("the pod will wait on %s while %s is unhealthy: %s", node, d.ID, d.Reason))
			}
		}
	}
	return errors.Join(errs...)
}
