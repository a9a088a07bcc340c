package v1alpha1

// Hardware is a USB device, a PCI function or a disk, whether or not a policy serves it.
type Hardware struct {
	// ID is the ID that a usb, pci or block entry would give the hardware.
	ID string `json:"id"`

	// Name is the product's, from the hardware itself or from the host's udev.
	// +optional
	Name string `json:"name,omitempty"`

	// Bus is usb, pci or block. It is empty for anything else that is cordoned, and for cordoned hardware that has gone.
	// +optional
	Bus string `json:"bus,omitempty"`

	// Place is its USB port, its PCI address, or the kernel's name for a disk.
	// +optional
	Place string `json:"place,omitempty"`

	// Vendor is the vendor's ID, in hex.
	// +optional
	Vendor string `json:"vendor,omitempty"`

	// Product is the product's ID, in hex.
	// +optional
	Product string `json:"product,omitempty"`

	// Serial is its serial number.
	// +optional
	Serial string `json:"serial,omitempty"`

	// Drivers are those that are bound to it, or to its USB interfaces.
	// +optional
	// +listType=atomic
	Drivers []string `json:"drivers,omitempty"`

	// Files are the first 16 of its device files.
	// +optional
	// +listType=atomic
	Files []string `json:"files,omitempty"`

	// Devices lists the devices that include this hardware, or a part of it.
	// +optional
	// +listType=atomic
	Devices []DeviceReference `json:"devices,omitempty"`

	// HostUse says what the host needs the hardware for. While it is set, no policy offers the hardware.
	// +optional
	HostUse string `json:"hostUse,omitempty"`

	// Cordon is the reason for which it was taken out of service.
	// +optional
	Cordon string `json:"cordon,omitempty"`
}

// DeviceReference names one of a node's devices.
type DeviceReference struct {
	Resource string `json:"resource"`
	ID       string `json:"id"`
}

// Title names the device for a message: its ID, and its product's name if it has one.
func (d *Device) Title() string {
	if d.Name == "" {
		return d.ID
	}
	return d.ID + " (" + d.Name + ")"
}
