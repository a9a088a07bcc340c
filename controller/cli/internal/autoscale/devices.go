package autoscale

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/internal/deviceid"
)

// This file adds devices to a pool's Template: the resources and labels that an autoscaler should expect on a new node.
// They come from the NodeDevices of a node that the pool has now or, for an empty pool, from the DevicePolicies alone.

// addDevices adds a report's resources and device labels to t. It counts healthy shares, as the scheduler does.
func (p *Pool) addDevices(t *Template, report *v1alpha1.NodeDevices) {
	for _, r := range report.Status.Resources {
		var shares int64
		for _, d := range r.Devices {
			if d.Healthy {
				shares += int64(d.Shares)
			}
		}
		if r.DRA {
			t.note("%s is left out, since DRA serves it. No Node lists it, and Karpenter would wait for ever for one to.", r.Name)
		} else if shares > 0 {
			t.Resources[corev1.ResourceName(r.Name)] = *resource.NewQuantity(shares, resource.DecimalSI)
		}
	}
	// Add the labels that the controller would put on a Node with this report.
	maps.Copy(t.Labels, devices.NewReport(report).Desired(p.Install.Instance).Labels)
}

// predict adds the devices that a new node of an empty pool would have, by making up the report that such a node would write.
// nodeLabels are the labels that the node is sure to have. predict assumes that every device file which a policy names without
// a glob exists.
func (p *Pool) predict(t *Template, nodeLabels labels.Set) {
	t.note("No node of this pool has reported, so rules' output is missing, and device files are taken to exist.")
	var report v1alpha1.NodeDevices
	for _, dp := range p.Policies {
		selector, err := dp.NodeSelector()
		if err != nil || len(policy.Validate(dp.Name, &dp.Spec)) > 0 {
			t.note("DevicePolicy %s is left out, since it is invalid.", dp.Name)
			continue
		}
		if !selector.Matches(nodeLabels) {
			if !rulesOut(selector, nodeLabels) { // A real node might match through labels that are not known here.
				t.note("DevicePolicy %s is left out, since it selects on %s. If the pool has such labels, add them to --selector.", dp.Name, selector)
			}
			continue
		}
		report.Status.Resources = append(report.Status.Resources, v1alpha1.Resource{
			Name:    dp.Spec.Resource(dp.Name),
			Policy:  dp.Name,
			DRA:     dp.Spec.API == policy.DRA,
			Devices: predictDevices(t, dp),
		})
	}
	p.addDevices(t, &report)
}

// rulesOut reports whether nodeLabels alone keep a selector from matching, whatever other labels a node has.
func rulesOut(selector labels.Selector, nodeLabels labels.Set) bool {
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if nodeLabels.Has(r.Key()) && !r.Matches(nodeLabels) {
			return true
		}
	}
	return false
}

// predictDevices returns a policy's devices that do not depend on the hardware, and adds a note to t if there may be others.
func predictDevices(t *Template, dp *v1alpha1.DevicePolicy) (all []v1alpha1.Device) {
	if dp.Spec.Allocation == policy.All { // Such a policy has one device, which is healthy whatever the hardware.
		shares := dp.Spec.SharesOf(&policy.Entry{}) // An empty entry overrides nothing, so this is the policy's own number.
		return []v1alpha1.Device{{ID: deviceid.All, Healthy: true, Shares: int32(shares)}}
	}
	for i := range dp.Spec.Devices {
		entry := &dp.Spec.Devices[i]
		id, isFixed := deviceid.Fixed(dp.Spec.Devices, entry) // An entry such as /dev/kvm has one device, with a known ID.
		if !isFixed {
			t.note("What DevicePolicy %s finds depends on the hardware, and is not counted. Run this again while the pool has a node.", dp.Name)
			continue
		}
		isListed := slices.ContainsFunc(all, func(d v1alpha1.Device) bool { return d.ID == id })
		if !isListed {
			all = append(all, v1alpha1.Device{ID: id, Healthy: true, Shares: int32(dp.Spec.SharesOf(entry))})
		}
	}
	return all
}
