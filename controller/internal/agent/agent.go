// Package agent computes what NodeAgents ask for: labels and taints on Nodes, and each NodeAgent's
// status. It does no I/O.
package agent

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/kubename"
)

// A NodeAgent names a DaemonSet, such as a driver installer, that must be ready on a node before certain pods, its workloads, run there.
// The controller gives the chosen nodes a run label, on which the DaemonSet selects. Once the DaemonSet's pod is ready, the node gets a
// ready label, which the workloads require, and loses the agent's start-up taint, if the spec names one.

const defaultGrace = time.Minute

// Agent is a NodeAgent, checked and with its selectors parsed. It is immutable.
type Agent struct {
	*v1alpha1.NodeAgent
	// Faults are its validation errors. While there are any, its run labels and start-up taints stay as they are.
	Faults []policy.FieldError

	// These come from spec.nodes. A node is chosen if it matches one of the selectors, or has devices of one of the DevicePolicies.
	selectors []labels.Requirements
	policies  []string
}

// Compile checks a NodeAgent and returns its Agent. The object must not be changed afterwards.
func Compile(object *v1alpha1.NodeAgent) *Agent {
	object.ManagedFields, object.Annotations = nil, nil // The Agent is cached, and needs neither.
	a, spec := &Agent{NodeAgent: object}, &object.Spec
	if !kubename.IsLabelKey(a.RunLabel()) {
		a.refuse("metadata.name", "%q cannot be part of a label: it may have at most 63 letters, digits, '-' and '.'", a.Name)
	}
	if spec.DaemonSet.Namespace == "" || spec.DaemonSet.Name == "" {
		a.refuse("spec.daemonSet", "needs a namespace and a name")
	}
	for i, source := range spec.Nodes {
		a.addSource(fmt.Sprintf("spec.nodes[%d]", i), source)
	}
	if !slices.Contains([]v1alpha1.OnNotReady{"", v1alpha1.OnNotReadyKeep, v1alpha1.OnNotReadyWithdraw}, spec.OnNotReady) {
		a.refuse("spec.onNotReady", "must be Keep or Withdraw, not %q", spec.OnNotReady)
	}
	if a.grace() < 0 {
		a.refuse("spec.gracePeriod", "may not be negative")
	}
	a.checkTaint(spec.StartupTaint)
	if spec.Workloads != nil {
		a.checkWorkloads(spec.Workloads)
	}
	return a
}

// RunLabel returns the key of the label that the DaemonSet selects on.
func (a *Agent) RunLabel() string { return v1alpha1.RunLabelPrefix + a.Name }

// ReadyLabel returns the key of the label that workloads require.
func (a *Agent) ReadyLabel() string { return v1alpha1.ReadyLabelPrefix + a.Name }

// DaemonSetKey returns <namespace>/<name> of the DaemonSet.
func (a *Agent) DaemonSetKey() string {
	return a.Spec.DaemonSet.Namespace + "/" + a.Spec.DaemonSet.Name
}

// Steered returns the pods that the webhook steers to nodes with the ready label, or nil if it steers none. A fault in the agent's name or
// in spec.workloads turns steering off. A fault in another field does not, because the ready label remains accurate.
func (a *Agent) Steered() *v1alpha1.Workloads {
	w := a.Spec.Workloads
	if w == nil || w.Steer == v1alpha1.SteerNone {
		return nil
	}
	for _, fault := range a.Faults {
		if fault.Field == "metadata.name" || strings.HasPrefix(fault.Field, "spec.workloads") {
			return nil
		}
	}
	return w
}

func (a *Agent) grace() time.Duration {
	if a.Spec.GracePeriod == nil {
		return defaultGrace
	}
	return a.Spec.GracePeriod.Duration
}

func (a *Agent) refuse(field, format string, args ...any) {
	a.Faults = append(a.Faults, policy.FieldError{Field: field, Reason: fmt.Sprintf(format, args...)})
}

// parseSelector records a fault if the selector is invalid, and then returns one that matches nothing.
func (a *Agent) parseSelector(field string, s *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		a.refuse(field, "%v", err)
		return labels.Nothing()
	}
	return selector
}

// addSource checks one entry of spec.nodes, and adds it to a.selectors or a.policies.
func (a *Agent) addSource(field string, source v1alpha1.NodeSource) {
	switch {
	case (source.Selector == nil) == (source.DevicePolicy == ""):
		a.refuse(field, "needs exactly one of selector and devicePolicy")
	case source.Selector == nil:
		a.policies = append(a.policies, source.DevicePolicy)
	default:
		requirements, _ := a.parseSelector(field+".selector", source.Selector).Requirements()
		a.selectors = append(a.selectors, requirements)
		for _, r := range requirements {
			if key := r.Key(); strings.HasPrefix(key, v1alpha1.RunLabelPrefix) || strings.HasPrefix(key, v1alpha1.ReadyLabelPrefix) {
				a.refuse(field+".selector", "may not use %s, since NodeAgents cause that label", key)
			}
		}
	}
}

func (a *Agent) checkTaint(key string) {
	if key == "" {
		return
	}
	domain, _, prefixed := strings.Cut(key, "/")
	isKubernetes := strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasSuffix("."+domain, ".k8s.io")
	// The cluster autoscaler knows a start-up taint by a domain such as startup-taint.cluster-autoscaler.kubernetes.io, so allow those.
	isAutoscalers := strings.HasSuffix(domain, ".cluster-autoscaler.kubernetes.io")
	switch {
	case !prefixed || !kubename.IsLabelKey(key):
		a.refuse("spec.startupTaint", "must be a taint's key, such as example.com/starting, not %q", key)
	case isKubernetes && !isAutoscalers:
		a.refuse("spec.startupTaint", "%s is one of Kubernetes' own taints", key)
	}
}

func (a *Agent) checkWorkloads(w *v1alpha1.Workloads) {
	// The selectors are parsed only to record their faults.
	a.parseSelector("spec.workloads.namespaceSelector", w.NamespaceSelector)
	a.parseSelector("spec.workloads.podSelector", w.PodSelector)
	if w.NamespaceSelector == nil && w.PodSelector == nil && w.Steer != v1alpha1.SteerNone {
		a.refuse("spec.workloads", "needs a namespaceSelector or a podSelector; {} selects all")
	}
	if !kubename.IsLabelValue(w.Variant) {
		a.refuse("spec.workloads.variant", "%q cannot be the value of a label", w.Variant)
	}
	switch w.Steer {
	case v1alpha1.SteerResource:
		if !kubename.IsResourceName(w.ResourceName) {
			a.refuse("spec.workloads.resourceName", "must look like example.com/name, not %q", w.ResourceName)
		}
	case "", v1alpha1.SteerAffinity, v1alpha1.SteerNone:
		if w.ResourceName != "" {
			a.refuse("spec.workloads.resourceName", "goes with steer: Resource")
		}
	default:
		a.refuse("spec.workloads.steer", "must be Affinity, Resource or None, not %q", w.Steer)
	}
}
