package deviceclass

import (
	"fmt"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/kubename"
)

// A claim asks for DRA devices by DeviceClass, so each resource that nodefit serves through DRA gets a class that selects its devices. The
// class's extendedResourceName also lets a pod request the resource in its limits, without a claim.

const (
	managedByLabel = "app.kubernetes.io/managed-by"
	managedBy      = "nodefit"
	// instanceAnnotation keeps one installation's classes apart from another's.
	instanceAnnotation = policy.Domain + "/instance"
)

// desired returns the classes that should exist, by resource. The resources come from the cached DevicePolicies, and from the nodes'
// NodeDevices, which also list the resources of policies that are files on a node.
func (l *Loop) desired() map[string]*resourcev1.DeviceClass {
	classes := map[string]*resourcev1.DeviceClass{}
	for _, p := range l.Fleet.Policies.List() {
		if name := p.Spec.Resource(p.Name); p.Spec.API == policy.DRA && kubename.IsResourceName(name) {
			classes[name] = l.newClass(name)
		}
	}
	for _, report := range l.Fleet.Devices.List() {
		for _, name := range report.DRAResources() {
			if classes[name] != nil || !kubename.IsResourceName(name) {
				continue
			}
			classes[name] = l.newClass(name)
			// No DevicePolicy has this resource, so only a node vouches for it. Serve a name outside nodefit's domain only through claims,
			// so that one node cannot take over a vendor's resource in the whole cluster.
			if !strings.HasPrefix(name, policy.Domain+"/") {
				classes[name].Spec.ExtendedResourceName = nil
			}
		}
	}
	return classes
}

func (l *Loop) newClass(resource string) *resourcev1.DeviceClass {
	// Test the driver first: another driver's device lacks the attribute, and reading it would stop the allocation.
	expression := fmt.Sprintf("device.driver == %[1]q && device.attributes[%[1]q].%s == %q",
		deviceid.Driver, deviceid.ResourceAttribute, deviceid.Attribute(resource))
	return &resourcev1.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{
			Name:   deviceid.Class(resource),
			Labels: map[string]string{managedByLabel: managedBy}, Annotations: map[string]string{instanceAnnotation: l.Fleet.Instance},
		},
		Spec: resourcev1.DeviceClassSpec{
			Selectors:            []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: expression}}},
			ExtendedResourceName: &resource,
		},
	}
}

// isOurs reports whether this installation of nodefit wrote a class.
func (l *Loop) isOurs(class *resourcev1.DeviceClass) bool {
	instance, recorded := class.Annotations[instanceAnnotation]
	return recorded && instance == l.Fleet.Instance
}
