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

// kind is a group of interchangeable devices, with the policy spec that serves them.
type kind struct {
	// name is for the policy. hardware and product describe the devices to the user.
	name, hardware, product string
	spec                    policy.Spec
	notes                   []string
	// units are the devices themselves.
	units []unit
	// forPods is false for hubs, bridges and other hardware that belongs to the host.
	forPods bool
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
// kind. It skips the disks and links that the host uses, and a device whose IDs would make a policy invalid.
func For(node Node, all bool) []Proposal {
	p := newProposer(node)
	proposals := []Proposal{}
	for _, k := range p.kinds() {
		if (k.forPods || all) && len(policy.Validate(k.name, &k.spec)) == 0 {
			proposals = append(proposals, p.propose(k)...)
		}
	}
	return proposals
}

type proposer struct {
	Node
	// hardwareAt maps a place to the node's hardware there.
	hardwareAt map[string]v1alpha1.Hardware
	// taken lists the resource names that a new policy must avoid, so that applying it replaces no other policy.
	taken map[string]bool
	// priority is the base for new policies: no higher than any existing priority. An older policy wins a tie, and so keeps its hardware.
	priority int32
}

func newProposer(node Node) *proposer {
	p := &proposer{Node: node, hardwareAt: map[string]v1alpha1.Hardware{}, taken: map[string]bool{}}
	for _, h := range node.Report.Hardware {
		if h.Place != "" {
			p.hardwareAt[h.Place] = h
		}
	}
	for _, existing := range node.Policies {
		p.taken[existing.Spec.Resource(existing.Name)] = true
		p.taken[policy.Domain+"/"+existing.Name] = true
		p.priority = min(p.priority, existing.Spec.Priority)
	}
	if len(node.Features["pci.vdpa"].Instances) > 0 { // vdpaKind adds 1 to the base, and must not outrank an existing policy.
		p.priority--
	}
	for _, r := range node.Report.Resources {
		p.taken[r.Name] = true
	}
	return p
}

func (p *proposer) kinds() []*kind {
	disks := p.instancesOf("storage.disk")
	allUSB := p.instancesOf("usb.device")
	spareUSB := withoutDrives(p.spare("usb.device", "port"), disks)
	describePCI := func(function map[string]string) *kind { return pciKind(function, p.hardwareAt[function["address"]]) }
	return slices.Concat(
		usbKinds(usbDevices(spareUSB, p.hardwareAt), usbDevices(allUSB, p.hardwareAt)),
		group(p.spare("pci.device", "address"), describePCI),
		diskKinds(disks),
		group(p.instancesOf("pci.mediated"), mdevKind),
		group(p.spare("pci.auxiliary", "name"), auxiliaryKind),
		group(p.spare("pci.vdpa", "parent"), vdpaKind),
		group(p.instancesOf("system.video"), boardVideoKind),
	)
}

func (p *proposer) instancesOf(feature string) instances { return p.Features[feature].Instances }

// spare returns the instances of a feature that the host does not use. placeKey is the attribute that gives an instance's place.
func (p *proposer) spare(feature, placeKey string) (spare instances) {
	needed := hostPlaces(p.instancesOf("storage.disk"), p.instancesOf("network.uplink"))
	for _, instance := range p.instancesOf(feature) {
		if place := instance[placeKey]; !needed[place] && p.hardwareAt[place].HostUse == "" {
			spare = append(spare, instance)
		}
	}
	return spare
}

// propose returns a proposal for each resource that already serves some of the devices, and one for the rest.
func (p *proposer) propose(k *kind) (all []Proposal) {
	rest := k.units
	for _, r := range p.Report.Resources {
		var served []unit
		served, rest = p.splitServed(&r, rest)
		if len(served) > 0 {
			all = append(all, Proposal{Hardware: k.hardware, Name: k.product, Places: placesOf(served), Resource: r.Name, ServedBy: r.Policy, PodSpec: podSpec(r.Name)})
		}
	}
	if len(rest) == 0 {
		return all
	}
	if isPartlyServed := len(all) > 0; isPartlyServed {
		k.narrowTo(rest)
	}
	made := p.policyFor(k)
	name := made.Spec.Resource(made.Name)
	return append(all, Proposal{Hardware: k.hardware, Name: k.product, Places: placesOf(rest), Resource: name, Policy: made, PodSpec: podSpec(name), Notes: k.notes})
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

// inEveryContainer are the names in /dev that a runtime uses. A policy's file must avoid them,
// even for a product that is called Console.
var inEveryContainer = strings.Fields("console core fd full mqueue null ptmx pts random shm stderr stdin stdout termination-log tty urandom zero")

// isFree reports whether a kind's policy may have a name.
func (p *proposer) isFree(k *kind, name string) bool {
	hidesRuntimeFile := k.hasNamedFile && slices.Contains(inEveryContainer, name)
	return !p.taken[policy.Domain+"/"+name] && !hidesRuntimeFile
}

// policyFor returns a kind's policy under a free name, and marks that name as taken.
func (p *proposer) policyFor(k *kind) *v1alpha1.DevicePolicy {
	name := k.name
	for n := 2; !p.isFree(k, name); n++ {
		name = fmt.Sprint(k.name, "-", n)
	}
	p.taken[policy.Domain+"/"+name] = true
	spec := k.spec
	spec.Priority += p.priority
	if k.hasNamedFile {
		spec.Devices[0].ContainerPath = "/dev/" + name
	}
	if k.isNodeSpecific && p.Hostname != "" {
		spec.NodeSelector = &policy.Selector{MatchLabels: map[string]string{corev1.LabelHostname: p.Hostname}}
	}
	return &v1alpha1.DevicePolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "DevicePolicy"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       spec,
	}
}

// narrowTo limits the kind's policy to the given units. Otherwise the kind's other devices would be served twice if they are shared,
// or be taken from a policy with allocation: All.
func (k *kind) narrowTo(units []unit) {
	k.isNodeSpecific = true
	for _, entry := range k.spec.Devices {
		if entry.USB != nil {
			entry.USB.Ports = placesOf(units)
		} else if entry.PCI != nil {
			entry.PCI.Addresses = placesOf(units)
		}
	}
}

// serves reports whether one of a resource's devices is the unit, or has one of its files.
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

// isOtherInterface reports whether a device ID ends in /if<N>, and so names a USB interface, with an N other than number.
// It is false if number is empty.
func isOtherInterface(id, number string) bool {
	_, own, isInterface := strings.Cut(id, "/if")
	return isInterface && number != "" && own != number
}

func placesOf(units []unit) (places []string) {
	for _, u := range units {
		places = append(places, u.place)
	}
	return places
}

func podSpec(name string) corev1.PodSpec {
	const user = int64(1000)
	return corev1.PodSpec{
		SecurityContext: &corev1.PodSecurityContext{
			RunAsUser: new(user), RunAsGroup: new(user), RunAsNonRoot: new(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{
			Name:            "main",
			Resources:       corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceName(name): resource.MustParse("1")}},
			SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
		}},
	}
}
