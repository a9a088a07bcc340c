// Package propose suggests DevicePolicies for the hardware that a node reports, each with the pod spec
// that uses it. It does no I/O.
package propose

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/rule"
	"github.com/nodefit/nodefit/internal/deviceid"
)

// Node is what a node has reported, with the cluster's policies.
type Node struct {
	// Hostname is the value of the Node's label kubernetes.io/hostname.
	Hostname string
	Features map[string]rule.Feature
	Report   v1alpha1.NodeDevicesStatus
	Policies []v1alpha1.DevicePolicy
}

// Proposal is how to use one kind of hardware.
type Proposal struct {
	Hardware string `json:"hardware"`
	// Name is the product's name, if it is known.
	Name string `json:"name,omitempty"`
	// Places are the hardware's USB ports or PCI addresses.
	Places []string `json:"places"`
	// Resource is what pods request.
	Resource string `json:"resource"`
	// Policy is nil if the node serves all such devices already, under the policy ServedBy.
	Policy   *v1alpha1.DevicePolicy `json:"policy,omitempty"`
	ServedBy string                 `json:"servedBy,omitempty"`
	// PodSpec is to be merged into a pod's. It meets the Pod Security level restricted.
	PodSpec corev1.PodSpec `json:"podSpec"`
	Notes   []string       `json:"notes,omitempty"`
}

// A deviceKind is a group of interchangeable devices, such as all GPUs of one model, with the policy spec that would serve them.
type deviceKind struct {
	// name is the preferred name for the policy. hardware and product describe the devices to the user.
	name, hardware, product string
	spec                    policy.Spec
	notes                   []string
	// units are the devices themselves.
	units []unit
	// usefulToPods is false for hubs, bridges and other hardware that belongs to the host.
	usefulToPods bool
	// isNodeSpecific is true if the kind's selector could match other hardware on another node.
	isNodeSpecific bool
	// hasNamedFile is true if each device has one file, which a container sees as /dev/<policy name>.
	hasNamedFile bool
}

// unit is one device of a kind.
type unit struct {
	// place is the device's USB port, PCI address or kernel name.
	place string
	// usbInterface is the interface's number if the unit is one interface of a USB device, or else "".
	usbInterface string
	// file is a device file that only this unit has, if one is known.
	file string
}

// For returns a proposal for each kind of hardware that is useful to pods or, if all is true, for every
// kind. It skips the disks and network links that the host uses, and a device whose IDs would make a policy invalid.
func For(node Node, all bool) []Proposal {
	p := newProposer(node)
	proposals := []Proposal{}
	for _, k := range p.kinds() {
		if (k.usefulToPods || all) && len(policy.Validate(k.name, &k.spec)) == 0 {
			proposals = append(proposals, p.propose(k)...)
		}
	}
	return proposals
}

type proposer struct {
	node Node
	// hardwareAt maps a USB port, a PCI address or a disk's kernel name to the node's hardware there.
	hardwareAt map[string]v1alpha1.Hardware
	// taken lists the resource names that a new policy must avoid, so that applying it replaces no other policy.
	taken map[string]bool
	// basePriority is added to each new policy's priority. It is no higher than any existing priority, and an older policy
	// wins a tie, so a new policy takes no hardware from an existing one.
	basePriority int32
}

func newProposer(node Node) *proposer {
	p := &proposer{node: node, hardwareAt: map[string]v1alpha1.Hardware{}, taken: map[string]bool{}}
	for _, h := range node.Report.Hardware {
		if h.Place != "" {
			p.hardwareAt[h.Place] = h
		}
	}
	for _, existing := range node.Policies {
		p.taken[existing.Spec.Resource(existing.Name)] = true
		p.taken[policy.Domain+"/"+existing.Name] = true // This reserves the policy's own name, even if its resource has another.
		p.basePriority = min(p.basePriority, existing.Spec.Priority)
	}
	if len(node.Features["pci.vdpa"].Instances) > 0 {
		// vdpaKind asks for the priority 1. Lower the base, so that even its policy outranks no existing one.
		p.basePriority--
	}
	for _, r := range node.Report.Resources {
		p.taken[r.Name] = true
	}
	return p
}

// kinds sorts the hardware in the node's features into kinds.
func (p *proposer) kinds() []*deviceKind {
	disks := p.instancesOf("storage.disk")
	allUSB := p.instancesOf("usb.device")
	spareUSB := withoutDrives(p.unusedByHost("usb.device", "port"), disks)
	describePCI := func(function map[string]string) *deviceKind {
		return pciKind(function, p.hardwareAt[function["address"]])
	}
	return slices.Concat(
		// Only spare USB devices get a kind. usbKinds needs the others so that no selector matches them by accident.
		usbKinds(usbDevices(spareUSB, p.hardwareAt), usbDevices(allUSB, p.hardwareAt)),
		groupIntoKinds(p.unusedByHost("pci.device", "address"), describePCI),
		diskKinds(disks),
		groupIntoKinds(p.instancesOf("pci.mediated"), mdevKind),
		groupIntoKinds(p.unusedByHost("pci.auxiliary", "name"), auxiliaryKind),
		groupIntoKinds(p.unusedByHost("pci.vdpa", "parent"), vdpaKind),
		groupIntoKinds(p.instancesOf("system.video"), boardVideoKind),
	)
}

func (p *proposer) instancesOf(feature string) instances { return p.node.Features[feature].Instances }

// unusedByHost returns the instances of a feature, such as the devices in usb.device, that the host does not use.
// placeKey names the attribute that holds an instance's USB port, PCI address or kernel name.
func (p *proposer) unusedByHost(feature, placeKey string) (unused instances) {
	neededByHost := hostPlaces(p.instancesOf("storage.disk"), p.instancesOf("network.uplink"))
	for _, instance := range p.instancesOf(feature) {
		if place := instance[placeKey]; !neededByHost[place] && p.hardwareAt[place].HostUse == "" {
			unused = append(unused, instance)
		}
	}
	return unused
}

// propose returns a proposal for each resource that already serves some of the devices, and one for the rest.
func (p *proposer) propose(k *deviceKind) (all []Proposal) {
	unserved := k.units
	for _, r := range p.node.Report.Resources {
		var served []unit
		served, unserved = p.splitServed(&r, unserved)
		if len(served) > 0 {
			all = append(all, Proposal{
				Hardware: k.hardware, Name: k.product, Places: placesOf(served),
				Resource: r.Name, ServedBy: r.Policy, PodSpec: podSpec(r.Name),
			})
		}
	}
	if len(unserved) == 0 {
		return all
	}
	if isPartlyServed := len(all) > 0; isPartlyServed {
		k.narrowTo(unserved)
	}
	newPolicy := p.policyFor(k)
	resourceName := newPolicy.Spec.Resource(newPolicy.Name)
	return append(all, Proposal{
		Hardware: k.hardware, Name: k.product, Places: placesOf(unserved),
		Resource: resourceName, Policy: newPolicy, PodSpec: podSpec(resourceName), Notes: k.notes,
	})
}

// splitServed separates the units that a resource serves from the others.
func (p *proposer) splitServed(r *v1alpha1.Resource, units []unit) (served, others []unit) {
	for _, u := range units {
		if p.serves(r, u) {
			served = append(served, u)
		} else {
			others = append(others, u)
		}
	}
	return served, others
}

// serves reports whether a resource already offers a unit: the node's list of hardware says so, or one of the resource's
// devices has the unit's ID or its device file.
func (p *proposer) serves(r *v1alpha1.Resource, u unit) bool {
	for _, ref := range p.hardwareAt[u.place].Devices {
		if ref.Resource == r.Name && !isOtherInterface(ref.ID, u.usbInterface) {
			return true
		}
	}
	for _, d := range r.Devices {
		hasItsFile := slices.ContainsFunc(d.Nodes, func(file v1alpha1.DeviceNode) bool { return file.HostPath == u.file })
		if d.ID == deviceid.New(u.place) || hasItsFile {
			return true
		}
	}
	return false
}

// isOtherInterface reports whether a device ID names another interface of a USB device than the one with the given number.
// Such an ID ends in /if<N>. The result is false if number is empty.
func isOtherInterface(id, number string) bool {
	_, own, isInterface := strings.Cut(id, "/if")
	return isInterface && number != "" && own != number
}

// narrowTo limits the kind's policy to the given units. Otherwise the policy would also select the units that are served already. It would
// serve them twice if they are shared, or take them from a policy with allocation: All.
func (k *deviceKind) narrowTo(units []unit) {
	k.isNodeSpecific = true
	for _, entry := range k.spec.Devices {
		if entry.USB != nil {
			entry.USB.Ports = placesOf(units)
		} else if entry.PCI != nil {
			entry.PCI.Addresses = placesOf(units)
		}
	}
}

// policyFor returns a kind's policy under a free name, and marks that name as taken.
func (p *proposer) policyFor(k *deviceKind) *v1alpha1.DevicePolicy {
	name := k.name
	for n := 2; !p.isFree(k, name); n++ {
		name = fmt.Sprint(k.name, "-", n)
	}
	p.taken[policy.Domain+"/"+name] = true
	spec := k.spec
	spec.Priority += p.basePriority
	if k.hasNamedFile {
		spec.Devices[0].ContainerPath = "/dev/" + name
	}
	if k.isNodeSpecific && p.node.Hostname != "" {
		spec.NodeSelector = &policy.Selector{MatchLabels: map[string]string{corev1.LabelHostname: p.node.Hostname}}
	}
	return &v1alpha1.DevicePolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "DevicePolicy"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       spec,
	}
}

// inEveryContainer lists the names in /dev that the container runtime uses. A policy whose file is /dev/<policy name> must avoid them,
// even for a product that is called Console.
var inEveryContainer = strings.Fields("console core fd full mqueue null ptmx pts random shm stderr stdin stdout termination-log tty urandom zero")

// isFree reports whether a kind's policy may have a name.
func (p *proposer) isFree(k *deviceKind, name string) bool {
	hidesRuntimeFile := k.hasNamedFile && slices.Contains(inEveryContainer, name)
	return !p.taken[policy.Domain+"/"+name] && !hidesRuntimeFile
}

func placesOf(units []unit) (places []string) {
	for _, u := range units {
		places = append(places, u.place)
	}
	return places
}

// podSpec returns the spec of an unprivileged pod that requests one device of a resource.
func podSpec(resourceName string) corev1.PodSpec {
	const user = int64(1000)
	return corev1.PodSpec{
		SecurityContext: &corev1.PodSecurityContext{
			RunAsUser: new(user), RunAsGroup: new(user), RunAsNonRoot: new(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{
			Name:      "main",
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceName(resourceName): resource.MustParse("1")}},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}
}
