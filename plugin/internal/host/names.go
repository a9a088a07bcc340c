package host

import (
	"path"
	"strings"
)

// NameOfUSB returns the product name that a device reports, or else the name that udev has found in its hardware database.
func (i *Inventory) NameOfUSB(d *USBDevice) string {
	if d.Name != "" {
		return d.Name
	}
	return i.root.nameInUdev("c" + d.Number) // udev names the entry after the device's character file, as in c189:3.
}

// NameOfPCI returns the product name that udev has found for a function in its hardware database. Names are cached by model.
func (i *Inventory) NameOfPCI(f *PCIFunction) string {
	name, known := i.pciNames[f.Model]
	if !known {
		name = i.root.nameInUdev("+pci:" + f.Address)
		i.pciNames[f.Model] = name
	}
	return name
}

// nameInUdev returns the vendor and model in an entry of udev's database, or "". An entry has a line E:KEY=value for each property.
func (r Root) nameInUdev(entry string) string {
	text, _ := r.ReadFile(path.Join(UdevData, entry), maxUdevEntry) // A host need not have udev.
	var vendor, model string
	for line := range strings.SplitSeq(string(text), "\n") {
		switch key, value, _ := strings.Cut(line, "="); key {
		case "E:ID_VENDOR_FROM_DATABASE":
			vendor = value
		case "E:ID_MODEL_FROM_DATABASE":
			model = value
		case "E:ID_PCI_SUBCLASS_FROM_DATABASE": // The kind of device stands in for a model that the database lacks.
			if model == "" {
				model = value
			}
		}
	}
	return strings.TrimSpace(vendor + " " + model)
}
