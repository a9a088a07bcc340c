package policy

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nodefit/nodefit/internal/pciname"
)

// This file validates the parts of a spec.devices entry that select hardware. Each method of validator checks the part that it is named
// after. Its parameter field is that part's path, such as spec.devices[0].usb, for the error.
//
// Two helpers recur. v.atMost refuses a list that is too long, and then returns false. oneOf refuses a value that is none of its choices,
// but accepts an empty value.

const (
	maxSelectorValues = 1024
	maxExpose         = 32
)

var (
	addressPattern = lazyPattern(`^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
	kindPattern    = lazyPattern(`^[A-Za-z0-9][-A-Za-z0-9_.]{0,62}$`)
	portPattern    = lazyPattern(`^[0-9]+-[0-9]+(\.[0-9]+)*$`)
)

// lazyPattern compiles a regular expression when it is first used.
func lazyPattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

func (v *validator) hardware(field string, e *Entry) {
	if e.USB != nil {
		v.usb(field+".usb", e.USB)
	}
	if e.PCI != nil {
		v.pci(field+".pci", e.PCI)
	}
	if e.Block != nil {
		v.block(field+".block", e.Block)
	}
	if e.Mdev != nil {
		v.mdev(field+".mdev", e.Mdev)
	}
	if e.Auxiliary != nil {
		v.auxiliary(field+".auxiliary", e.Auxiliary)
	}
	if e.CDI != nil {
		v.cdi(field+".cdi", e.CDI)
	}
	v.expose(field+".expose", e)
	if e.ContainerPath != "" {
		v.containerPath(field+".containerPath", e)
	}
}

func (v *validator) containerPath(field string, e *Entry) {
	if e.USB == nil && e.PCI == nil && e.Block == nil {
		v.refuse(field, "applies only to usb, pci and block; each of paths has a containerPath of its own")
		return
	}
	v.path(field, e.ContainerPath)
}

func (v *validator) expose(field string, e *Entry) {
	if len(e.Expose) > 0 && e.USB == nil && e.PCI == nil {
		v.refuse(field, "applies only to usb and pci")
	}
	if !v.atMost(field, len(e.Expose), maxExpose) {
		return
	}
	for i, kind := range e.Expose {
		if !kindPattern().MatchString(string(kind)) {
			v.refuse(index(field, i),
				"%.64q is not one of raw, tty, video, input, hidraw, sound, render and storage, nor the name of a subsystem such as dvb",
				kind)
		}
	}
}

// each checks the values of one selector field.
func each[T any](v *validator, field string, values []T, check func(field string, value T)) {
	if !v.atMost(field, len(values), maxSelectorValues) {
		return
	}
	for i, value := range values {
		check(index(field, i), value)
	}
}

// hex returns a check for IDs that have one of the given numbers of digits. With the lengths 1 and 2, it accepts "e" and "0e". Its refusal
// shows the example.
func (v *validator) hex(example string, lengths ...int) func(string, HexID) {
	return func(field string, id HexID) {
		digits := id.Digits()
		if !slices.Contains(lengths, len(digits)) || strings.Trim(digits, "0123456789abcdef") != "" {
			v.refuse(field, "%q is not a hex ID such as %s", id, example)
		}
	}
}

func (v *validator) notEmpty(field, value string) {
	if value == "" {
		v.refuse(field, "is empty")
	}
}

func (v *validator) text(field string, value Text) { v.notEmpty(field, string(value)) }

func (v *validator) usb(field string, u *USB) {
	checkID := v.hex(`"10c4"`, 1, 2, 3, 4)
	each(v, field+".vendors", u.Vendors, checkID)
	each(v, field+".products", u.Products, checkID)
	each(v, field+".classes", u.Classes, v.hex(`"0e"`, 1, 2))
	each(v, field+".serials", u.Serials, v.text)
	each(v, field+".ports", u.Ports, v.usbPort)
	oneOf(v, field+".identity", u.Identity, BySerial, ByPort)
	each(v, field+".interfaces", u.Interfaces, v.usbInterface)
	if len(u.Vendors)+len(u.Products)+len(u.Classes)+len(u.Serials)+len(u.Ports) == 0 {
		v.refuse(field, "would select every USB device: give vendors, products, serials, ports or classes")
	}
}

func (v *validator) usbPort(field, port string) {
	if !portPattern().MatchString(port) {
		v.refuse(field, "%q is not a USB port such as 1-1.2", port)
	}
}

func (v *validator) usbInterface(field string, number int32) {
	if number < 0 || number > 255 {
		v.refuse(field, "is %d, and must be from 0 to 255", number)
	}
}

func (v *validator) mdev(field string, m *Mdev) {
	each(v, field+".types", m.Types, v.notEmpty)
	each(v, field+".parents", m.Parents, v.notEmpty)
	if len(m.Types)+len(m.Parents) == 0 {
		v.refuse(field, "would select every mediated device: give types or parents")
	}
}

func (v *validator) auxiliary(field string, a *Auxiliary) {
	each(v, field+".types", a.Types, v.notEmpty)
	if len(a.Types) == 0 {
		v.refuse(field+".types", "is required, such as [sf]")
	}
	v.pciLists(field, ".parents", a.AsPCI()) // The other fields are those of a PCI selector, with Parents as its PhysicalFunctions.
}

func (v *validator) address(field, address string) {
	if !addressPattern().MatchString(pciname.NormalAddress(address)) {
		v.refuse(field, "%q is not a PCI address such as 0000:3b:02.1", address)
	}
}

func (v *validator) pci(field string, p *PCI) {
	oneOf(v, field+".vdpaType", p.VDPAType, "vhost", "virtio")
	if p.VDPAType != "" && p.RDMA {
		v.refuse(field+".vdpaType", "cannot be set with rdma")
	}
	v.pciLists(field, ".physicalFunctions", p)
	if p.selectsAll() {
		v.refuse(field,
			"would select every PCI function: give vendors, devices, classes, drivers, addresses, physicalFunctions, linkTypes or rdma")
	}
}

// selectsAll reports whether no field narrows the selection.
func (p *PCI) selectsAll() bool {
	values := len(p.Vendors) + len(p.Devices) + len(p.Classes) + len(p.Drivers) + len(p.Addresses) + len(p.LinkNames) +
		len(p.LinkTypes) + len(p.PhysicalFunctions) + len(p.RootDevices) + len(p.ACPIIndexes) + len(p.PKeys)
	return values == 0 && !p.RDMA && p.VDPAType == ""
}

// pciLists checks the lists of a PCI selector. parentsField names p.PhysicalFunctions in a refusal:
// .physicalFunctions for a pci entry, and .parents for an auxiliary one.
func (v *validator) pciLists(field, parentsField string, p *PCI) {
	checkID := v.hex(`"8086"`, 1, 2, 3, 4)
	each(v, field+".vendors", p.Vendors, checkID)
	each(v, field+".devices", p.Devices, checkID)
	each(v, field+".classes", p.Classes, v.hex(`"02", "0200" or "020000"`, 2, 4, 6))
	each(v, field+".drivers", p.Drivers, v.notEmpty)
	each(v, field+".addresses", p.Addresses, v.address)
	each(v, field+".linkNames", p.LinkNames, v.notEmpty)
	each(v, field+".linkTypes", p.LinkTypes, v.linkType)
	each(v, field+parentsField, p.PhysicalFunctions, v.physicalFunction)
	each(v, field+".rootDevices", p.RootDevices, v.rootDevice)
	each(v, field+".acpiIndexes", p.ACPIIndexes, v.text)
	each(v, field+".pKeys", p.PKeys, v.hex(`"0x8001"`, 1, 2, 3, 4))
	for _, address := range slices.Sorted(maps.Keys(p.AdditionalInfo)) {
		if address != "*" { // The key * stands for every function.
			v.address(field+".additionalInfo", address)
		}
	}
}

func (v *validator) linkType(field, linkType string) {
	v.notEmpty(field, linkType)
	oneOf(v, field, linkType, "ether", "infiniband")
}

// physicalFunction checks an item of physicalFunctions, which names a parent by its network interface or by its PCI address, as in
// ens1f0 or 0000:3b:00.0#0,2-7. The part after # picks virtual functions by index.
func (v *validator) physicalFunction(field, text string) {
	if pf, err := pciname.ParsePhysicalFunction(text); err != nil {
		v.refuse(field, "%v", err)
	} else if strings.Contains(pf.Name, ":") {
		v.address(field, pf.Name)
	}
}

// rootDevice checks an item of rootDevices, which must name a parent by its PCI address.
func (v *validator) rootDevice(field, text string) {
	if pf, err := pciname.ParsePhysicalFunction(text); err != nil {
		v.refuse(field, "%v", err)
	} else {
		v.address(field, pf.Name)
	}
}
