package policy

import (
	"path"
	"strconv"
	"strings"
)

// Block selects whole disks that the host does not use. Any value of a field may
// match; every field that is set must.
//
// Empty drives and optical ones are never selected. A multipath device or a RAID array is selected only by `wwids`, with its UUID.
// With neither `serials` nor `wwids`, see docs/device-policy.md#pools-of-disks.
// +kubebuilder:validation:MinProperties=1
type Block struct {
	// Models are globs for the model's name, such as Samsung*.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Models []Text `json:"models,omitempty"`

	// Serials are serial numbers of the disk or of its USB device, matched exactly.
	// +optional
	// +kubebuilder:validation:MaxItems=1024
	// +listType=atomic
	Serials []Text `json:"serials,omitempty"`

	// WWIDs are world-wide identifiers, such as naa.5000c500a1b2c3d4 or 0x5000c500a1b2c3d4. They may be spelled as in sysfs, lsblk or
	// /dev/disk/by-id.
	// +optional
	// +kubebuilder:validation:MaxItems=1024
	// +listType=atomic
	WWIDs []Text `json:"wwids,omitempty"`

	// Transports are how the disk is attached.
	// +optional
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	Transports []Transport `json:"transports,omitempty"`

	// Rotational selects spinning disks if true, and all others if false.
	// +optional
	Rotational *bool `json:"rotational,omitempty"`

	// MinSize is the least size, such as 1Ti or 500G.
	// +optional
	MinSize Size `json:"minSize,omitempty"`

	// MaxSize is the greatest size.
	// +optional
	MaxSize Size `json:"maxSize,omitempty"`
}

// Transport is how a disk is attached.
// +kubebuilder:validation:Enum=nvme;sata;sas;fc;iscsi;scsi;usb;virtio;mmc;network
type Transport string

// The transports.
const (
	TransportNVMe   Transport = "nvme"
	TransportSATA   Transport = "sata"
	TransportSAS    Transport = "sas"
	TransportFC     Transport = "fc"
	TransportISCSI  Transport = "iscsi"
	TransportSCSI   Transport = "scsi" // any other SCSI host, such as a RAID controller or virtio-scsi
	TransportUSB    Transport = "usb"
	TransportVirtio Transport = "virtio"
	TransportMMC    Transport = "mmc"
	// TransportNetwork is a network volume such as NVMe over Fabrics, RBD or a cloud's. It excludes iSCSI and FC.
	TransportNetwork Transport = "network"
)

// Size is a number of bytes, written as a Kubernetes quantity such as 1.5Ti or 500G.
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:XValidation:rule="type(self) in [string]",message="needs a unit, such as 500G or 1Ti, or quotes"
type Size string

// sizeUnits maps each unit of a Size to its number of bytes.
var sizeUnits = map[string]float64{
	"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "E": 1e18,
	"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50, "Ei": 1 << 60,
}

// Bytes returns the size in bytes, or false if the text is not a valid size.
func (s Size) Bytes() (float64, bool) {
	unit := strings.TrimLeft(string(s), "0123456789.")
	unitBytes, isUnit := sizeUnits[unit]
	number, err := strconv.ParseFloat(strings.TrimSuffix(string(s), unit), 64)
	if err != nil || !isUnit {
		return 0, false
	}
	return number * unitBytes, true
}

// block checks the block selector at field, a path such as spec.devices[0].block.
func (v *validator) block(field string, b *Block) {
	each(v, field+".models", b.Models, v.model)
	each(v, field+".serials", b.Serials, v.text)
	each(v, field+".wwids", b.WWIDs, v.text)
	each(v, field+".transports", b.Transports, v.transport)
	least := v.size(field+".minSize", b.MinSize)
	most := v.size(field+".maxSize", b.MaxSize)
	if most > 0 && most < least {
		v.refuse(field+".maxSize", "is less than minSize")
	}
	values := len(b.Models) + len(b.Serials) + len(b.WWIDs) + len(b.Transports)
	if values == 0 && b.Rotational == nil && b.MinSize == "" && b.MaxSize == "" {
		v.refuse(field, "would select every disk: give models, serials, wwids, transports, rotational or a size")
	}
}

func (v *validator) model(field string, model Text) {
	if _, err := path.Match(string(model), ""); err != nil || model == "" {
		v.refuse(field, "%.64q is not a glob such as Samsung*", model)
	}
}

func (v *validator) transport(field string, t Transport) {
	v.notEmpty(field, string(t))
	oneOf(v, field, t, TransportNVMe, TransportSATA, TransportSAS, TransportFC, TransportISCSI, TransportSCSI,
		TransportUSB, TransportVirtio, TransportMMC, TransportNetwork)
}

// size checks a size, and returns it in bytes. An unset or invalid size gives 0.
func (v *validator) size(field string, s Size) float64 {
	bytes, valid := s.Bytes()
	if s != "" && !valid {
		v.refuse(field, "%.64q is not a size such as 500G or 1.5Ti", s)
	}
	return bytes
}
