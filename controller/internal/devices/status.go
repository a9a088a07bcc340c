package devices

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/text"
)

// NotRegistered is the reason in a policy's Ready condition while some node has its devices, but has not registered them with the kubelet.
const NotRegistered = "NotRegistered"

// Status returns the status that a DevicePolicy should have, given every node's report. The order of the reports does not matter. now
// dates the conditions that change. faults are the fields of the policy that could not be decoded.
func Status(p *v1alpha1.DevicePolicy, reports []*Report, now time.Time, faults ...policy.FieldError) v1alpha1.DevicePolicyStatus {
	status := v1alpha1.DevicePolicyStatus{
		ObservedGeneration: p.Generation,
		ResourceName:       p.Spec.Resource(p.Name),
		Conditions:         slices.Clone(p.Status.Conditions),
	}
	if p.Spec.API == policy.DRA {
		status.DeviceClass = deviceid.Class(status.ResourceName)
	}
	messages := policyMessages{
		notes: nodeMessages{}, refusals: nodeMessages{}, unregistered: nodeMessages{}, wrongHardware: nodeMessages{},
	}
	for _, report := range reports {
		countDevices(&status, p.Name, report)
		messages.add(p, report)
	}
	status.Notes = messages.notes.summary()

	accepted := acceptance(p, faults, messages.refusals)
	for _, c := range []metav1.Condition{accepted, readiness(&status, accepted, messages.unregistered, messages.wrongHardware)} {
		c.ObservedGeneration, c.LastTransitionTime = p.Generation, metav1.NewTime(now)
		meta.SetStatusCondition(&status.Conditions, c)
	}
	return status
}

// isOf reports whether the resource is served for the named DevicePolicy, and not for a policy of the same name in a file on the node.
func (r *resource) isOf(policyName string) bool { return r.policy == policyName && !r.fromFile }

// countDevices adds one node's devices of a policy to the status, and counts the node if it has any.
func countDevices(status *v1alpha1.DevicePolicyStatus, policyName string, report *Report) {
	before := status.Devices
	for _, r := range report.resources {
		if r.isOf(policyName) {
			status.Devices += r.devices
			status.Healthy += r.healthy
		}
	}
	if status.Devices > before {
		status.Nodes++
	}
}

// policyMessages collects what the nodes say about one policy. Each field maps a message to the nodes that have reported it.
// wrongHardware is about devices whose holders can reach hardware that is not their own.
type policyMessages struct{ notes, refusals, unregistered, wrongHardware nodeMessages }

func (m policyMessages) add(p *v1alpha1.DevicePolicy, report *Report) {
	for _, r := range report.resources {
		if !r.isOf(p.Name) {
			continue
		}
		m.notes.add(report.Node, r.notes...)
		m.wrongHardware.add(report.Node, r.wrongHardware...)
		if r.devices > 0 && !r.registered {
			m.unregistered.add(report.Node, r.name+" is not registered with the kubelet")
		}
	}
	// A withdrawn resource is no longer served, but its devices still have holders.
	for _, r := range report.withdrawn {
		if r.isOf(p.Name) {
			m.wrongHardware.add(report.Node, r.wrongHardware...)
		}
	}
	for _, r := range report.refusals {
		// Skip a refusal of an earlier generation, since the edit may have fixed the cause. Generation is 0 if it is not known.
		outdated := r.Generation != 0 && r.Generation < p.Generation
		if r.Policy == p.Name && r.File == "" && !outdated { // File is set for a policy from a file on the node.
			m.refusals.add(report.Node, r.Reason)
		}
	}
}

func acceptance(p *v1alpha1.DevicePolicy, faults []policy.FieldError, refusals nodeMessages) metav1.Condition {
	c := metav1.Condition{Type: v1alpha1.ConditionAccepted, Status: metav1.ConditionFalse}
	var errs []string
	for _, err := range slices.Concat(faults, policy.Validate(p.Name, &p.Spec)) {
		errs = append(errs, text.Shorten(err.Error(), maxMessageLength))
	}
	switch {
	case len(errs) > 0:
		c.Reason, c.Message = "Invalid", strings.Join(firstFew(errs), "; ")
	case len(refusals) > 0:
		c.Reason, c.Message = "RefusedByNodes", strings.Join(refusals.summary(), "; ")
	default:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, "Accepted", "no node has refused it"
	}
	return c
}

func readiness(s *v1alpha1.DevicePolicyStatus, accepted metav1.Condition, unregistered, wrongHardware nodeMessages) metav1.Condition {
	c := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse}
	c.Message = fmt.Sprintf("%d of %s healthy, on %s", s.Healthy, count(s.Devices, "device"), count(s.Nodes, "node"))
	switch {
	case accepted.Status != metav1.ConditionTrue:
		c.Reason, c.Message = accepted.Reason, accepted.Message
	case len(wrongHardware) > 0:
		c.Reason, c.Message = string(v1alpha1.WrongHardware), strings.Join(wrongHardware.summary(), "; ")
	case s.Devices == 0:
		c.Reason, c.Message = "NoDevices", "no node lists a device for it"
	case s.Healthy < s.Devices:
		c.Reason = "UnhealthyDevices"
	case len(unregistered) > 0:
		c.Reason, c.Message = NotRegistered, strings.Join(unregistered.summary(), "; ")
	default:
		c.Status, c.Reason = metav1.ConditionTrue, "DevicesHealthy"
	}
	return c
}
