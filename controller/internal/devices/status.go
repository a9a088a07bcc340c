package devices

import (
	"cmp"
	"fmt"
	"maps"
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

// Every node watches a policy's status, so it has to stay small.
const (
	maxMessages      = 5
	maxMessageLength = 512
)

// NotRegistered is the reason why a policy is not Ready while a kubelet is not receiving its devices.
const NotRegistered = "NotRegistered"

// Status returns what p's status should be, given every node's report. The order of
// the reports does not matter, and now shows only in conditions that have changed. faults are the fields of
// p that could not be decoded.
func Status(p *v1alpha1.DevicePolicy, reports []*Report, now time.Time, faults ...policy.FieldError) v1alpha1.DevicePolicyStatus {
	status := v1alpha1.DevicePolicyStatus{
		ObservedGeneration: p.Generation,
		ResourceName:       p.Spec.Resource(p.Name),
		Conditions:         slices.Clone(p.Status.Conditions),
	}
	if p.Spec.API == policy.DRA {
		status.DeviceClass = deviceid.Class(status.ResourceName)
	}
	notes, refusals, unregistered, wrongHardware := nodeMessages{}, nodeMessages{}, nodeMessages{}, nodeMessages{}
	for _, report := range reports {
		before := status.Devices
		for _, r := range report.resources {
			if r.policy == p.Name && !r.fromFile {
				status.Devices += r.devices
				status.Healthy += r.healthy
				notes.add(report.Node, r.notes...)
				wrongHardware.add(report.Node, r.wrongHardware...)
				if r.devices > 0 && !r.registered {
					unregistered.add(report.Node, r.name+" is not registered with the kubelet")
				}
			}
		}
		for _, r := range report.withdrawn {
			if r.policy == p.Name && !r.fromFile {
				wrongHardware.add(report.Node, r.wrongHardware...)
			}
		}
		if status.Devices > before {
			status.Nodes++
		}
		for _, r := range report.refusals {
			// Ignore a refusal of an earlier generation, since the edit may have fixed its cause.
			if r.Policy == p.Name && r.File == "" && (r.Generation == 0 || r.Generation >= p.Generation) {
				refusals.add(report.Node, r.Reason)
			}
		}
	}
	status.Notes = notes.summary()

	accepted := acceptance(p, faults, refusals)
	for _, c := range []metav1.Condition{accepted, readiness(&status, accepted, unregistered, wrongHardware)} {
		c.ObservedGeneration, c.LastTransitionTime = p.Generation, metav1.NewTime(now)
		meta.SetStatusCondition(&status.Conditions, c)
	}
	return status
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

// nodeMessages maps each note or refusal to the nodes that reported it.
type nodeMessages map[string][]string

func (r nodeMessages) add(node string, texts ...string) {
	for _, text := range texts {
		if nodes := r[text]; len(nodes) == 0 || nodes[len(nodes)-1] != node {
			r[text] = append(nodes, node)
		}
	}
}

// summary returns the most common messages, each with one node as an example.
func (r nodeMessages) summary() []string {
	lines := slices.SortedFunc(maps.Keys(r), func(a, b string) int {
		return cmp.Or(len(r[b])-len(r[a]), cmp.Compare(a, b))
	})
	for i, message := range lines {
		where := slices.Min(r[message])
		if others := len(r[message]) - 1; others > 0 {
			where += " and " + count(others, "other node")
		}
		lines[i] = where + ": " + text.Shorten(message, maxMessageLength)
	}
	return firstFew(lines)
}

func firstFew(lines []string) []string {
	if len(lines) <= maxMessages {
		return lines
	}
	return append(lines[:maxMessages], fmt.Sprintf("and %d more", len(lines)-maxMessages))
}

func count[N int | int32](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
