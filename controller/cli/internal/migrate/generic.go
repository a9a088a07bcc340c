package migrate

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// This file imports generic-device-plugin's settings. What that plugin calls a device is a whole resource, and becomes a DevicePolicy:
//
//	devices:
//	- name: serial
//	  groups:
//	  - paths: [{path: /dev/ttyUSB*}]
//
// Each group gives entries in the policy's spec.devices.

type genericConfig struct {
	Domain  string          `json:"domain"`
	Devices []genericDevice `json:"devices"`
	// Device is another key for the same list. The plugin reads it only if Devices is empty.
	Device []genericDevice `json:"device"`

	// These configure the plugin's process, and do not affect its devices.
	Listen          yamlfile.Ignored `json:"listen"`
	LogLevel        yamlfile.Ignored `json:"log-level"`
	PluginDirectory yamlfile.Ignored `json:"plugin-directory"`
}

type genericDevice struct {
	Name   string         `json:"name"`
	Groups []genericGroup `json:"groups"`
}

type genericGroup struct {
	Count int32         `json:"count"`
	Paths []genericPath `json:"paths"`
	USB   []genericUSB  `json:"usb"`
}

type genericPath struct {
	Path        string `json:"path"`
	MountPath   string `json:"mountPath"`
	Type        string `json:"type"`
	Permissions string `json:"permissions"`
	ReadOnly    bool   `json:"readOnly"`
	Limit       int    `json:"limit"`
	Optional    bool   `json:"optional"`
}

type genericUSB struct {
	Vendor  policy.HexID `json:"vendor"`
	Product policy.HexID `json:"product"`
	Serial  policy.Text  `json:"serial"`
}

func (u genericUSB) overlaps(other genericUSB) bool {
	serialsOverlap := u.Serial == other.Serial || u.Serial == "" || other.Serial == ""
	return u.Vendor == other.Vendor && u.Product == other.Product && serialsOverlap
}

type genericImport struct {
	deviceImport
	// usbDevices are the USB devices that the current instance of the plugin has selected so far.
	usbDevices []genericUSB
}

// GenericDevicePlugin returns a policy for each resource in generic-device-plugin's config files,
// ConfigMaps and DaemonSets. If domain is not empty, it replaces the domain that they set.
func GenericDevicePlugin(documents []*yamlfile.Document, domain string) (Devices, []Note, error) {
	m := genericImport{deviceImport: newDeviceImport(documents, domain)}
	// run finds the plugin's containers and config files among the documents by these signs, and calls convert for each instance.
	return m.run(&program{
		names:      []string{"generic-device-plugin"},
		keys:       []string{"devices", "device", "domain"}, // Its config file has one of these at the top,
		marker:     "groups",                                // and this word somewhere.
		configFlag: "config",
		inlineFlag: "device", // This flag can stand in for the file.
	}, m.convert)
}

// convert converts one instance of the plugin, which is a container and its config file. The devices come from the container's
// --device flags or, if it has none, from the config file.
func (m *genericImport) convert(instance programInstance) {
	var config genericConfig
	// Notes on the instance as a whole point at its config file or, if it has none, at the object that has its container.
	top := location{Document: instance.container.at.Document}
	if instance.config != nil {
		top = location{Document: instance.config}
		if !m.decodeConfig(instance, &config) {
			return
		}
	}
	flags := instance.container.flag("device") // Each --device flag holds one device, as YAML.
	if len(flags)+len(config.Devices)+len(config.Device) == 0 {
		m.noteDifference(top, "is skipped: it defines no device")
		return
	}
	if instance.config != nil {
		m.noteProcessSettings(top)
	}
	domainInFile := setting{value: config.Domain, at: top.in(".domain")}
	domain := m.domainOr(instance.container.genericDomain(domainInFile)) // The import's own --domain wins.
	if domain == "" {
		m.refuse(top, "sets no domain, and the default was squat.ai up to 0.1.0 and devic.es from 0.2.0: give the one that your pods ask for with --domain")
		return
	}

	m.usbDevices = nil
	for _, flag := range flags {
		m.addDeviceFromFlag(flag, domain)
	}
	list, devices := m.devicesInFile(top, &config)
	if len(flags) > 0 && len(devices) > 0 {
		m.noteDifference(list, "is ignored, as the plugin ignores it beside --device flags")
		return
	}
	for i := range devices {
		m.addDevice(list.in("[%d]", i), domain, &devices[i])
	}
}

// noteProcessSettings notes the keys at the top of a config file that do not affect devices.
func (m *genericImport) noteProcessSettings(top location) {
	for _, key := range []string{"listen", "log-level", "plugin-directory"} {
		if top.Has(key) {
			m.noteDifference(top.in(".%s", key), "is skipped: it sets up the old process")
		}
	}
}

// genericDomain returns the domain that the plugin uses. Its flag overrides its environment variable, which overrides its file.
func (c *container) genericDomain(inFile setting) setting {
	return lastOf(slices.Concat([]setting{inFile}, c.variable("DOMAIN"), c.flag("domain")))
}

func (m *genericImport) addDeviceFromFlag(flag setting, domain string) {
	for _, document := range m.parse(flag) {
		var device genericDevice
		if err := m.decode(document, &device); err != nil {
			m.fail(err)
			continue
		}
		m.addDevice(location{Document: document}, domain, &device)
	}
}

// devicesInFile returns the list that the plugin reads: devices or, if that is empty, device.
func (m *genericImport) devicesInFile(top location, config *genericConfig) (location, []genericDevice) {
	if len(config.Devices) == 0 {
		return top.in(".device"), config.Device
	}
	if len(config.Device) > 0 {
		m.noteDifference(top.in(".device"), "is ignored, as the plugin ignores it beside devices")
	}
	return top.in(".devices"), config.Devices
}

// addDevice adds the policy for what the old plugin calls a device: one resource, made of groups of paths or of USB devices.
func (m *genericImport) addDevice(at location, domain string, d *genericDevice) {
	spec := policy.Spec{ResourceName: domain + "/" + strings.TrimSpace(d.Name)}
	if strings.TrimSpace(d.Name) == "" || len(d.Groups) == 0 {
		m.refuse(at, "needs a name and groups")
		return
	}
	var mountCounts []int // the number of mounts in each group that gives devices
	for i, group := range d.Groups {
		entries, mounts := m.convertGroup(at.in(".groups[%d]", i), &group)
		if len(entries) > 0 {
			mountCounts = append(mountCounts, len(mounts))
		}
		m.mergeGroup(at.in(".groups[%d].count", i), &spec, entries, mounts)
	}
	if len(spec.Devices) == 0 {
		return
	}
	// spec.Mounts is now the union of the groups' mounts, so a group that had fewer has gained some.
	for _, count := range mountCounts {
		if count != len(spec.Mounts) {
			m.noteDifference(at, "a policy has one set of mounts, so every holder of %s gets, and needs, those of all groups", spec.ResourceName)
			break
		}
	}
	hoistShares(&spec)
	m.add(at, spec)
}

// convertGroup converts one group. Its count, the number of containers that may hold a device at once, becomes each entry's shares.
func (m *genericImport) convertGroup(at location, g *genericGroup) (entries []policy.Entry, mounts []policy.Mount) {
	hasPaths, hasUSB := len(g.Paths) > 0, len(g.USB) > 0
	switch {
	case hasPaths == hasUSB: // It has both, or neither.
		m.refuse(at, "needs either paths or usb")
	case g.Count < 0:
		m.refuse(at.in(".count"), "may not be negative")
	case hasUSB:
		entries = m.convertUSB(at.in(".usb"), g.USB)
	default:
		entries, mounts = m.convertPaths(at.in(".paths"), g.Paths)
	}
	shares := m.limitShares(at.in(".count"), max(g.Count, 1)) // A missing count means 1. limitShares caps a large one, with a note.
	for i := range entries {
		entries[i].Shares = new(shares)
	}
	return entries, mounts
}

func (m *genericImport) convertUSB(at location, usbDevices []genericUSB) (entries []policy.Entry) {
	if len(usbDevices) > 1 || usbDevices[0].Serial == "" {
		m.noteDifference(at, "if several USB devices match, each is now a device of its own, where one container got them all")
	}
	for i, usb := range usbDevices {
		at := at.in("[%d]", i)
		usb.Vendor = m.usbID(at.in(".vendor"), usb.Vendor)
		usb.Product = m.usbID(at.in(".product"), usb.Product)
		if slices.ContainsFunc(m.usbDevices, usb.overlaps) {
			m.noteDifference(at, "an earlier group selects this USB device too, and only one of them will have it")
		}
		m.usbDevices = append(m.usbDevices, usb)
		selector := &policy.USB{Vendors: []policy.HexID{usb.Vendor}, Products: []policy.HexID{usb.Product}}
		if usb.Serial != "" {
			selector.Serials = []policy.Text{usb.Serial}
		}
		entries = append(entries, policy.Entry{USB: selector, Expose: []policy.NodeKind{policy.NodeRaw}})
	}
	return entries
}

// usbID returns a vendor or product ID as hex digits, with a note if YAML may have read it as a decimal or octal number.
func (m *genericImport) usbID(at location, id policy.HexID) policy.HexID {
	isUnquoted := slices.Contains(at.Unquoted(), at.field)
	if isUnquoted && !strings.HasPrefix(string(id), "0x") {
		m.noteDifference(at, "%s is read as hex; with no quotes, the plugin may have read another number", id)
	}
	return policy.HexID(id.Digits())
}

// mergeGroup adds a group's entries and mounts to a spec. A group that has only mounts is a virtual device, one with no hardware.
// A spec may have only one such entry, so the shares of those groups are added up.
func (m *genericImport) mergeGroup(countAt location, spec *policy.Spec, entries []policy.Entry, mounts []policy.Mount) {
	for _, entry := range entries {
		if i := slices.IndexFunc(spec.Devices, isVirtual); i >= 0 && isVirtual(entry) {
			existing := &spec.Devices[i]
			*existing.Shares = m.limitShares(countAt, *existing.Shares+*entry.Shares)
		} else {
			spec.Devices = append(spec.Devices, entry)
		}
	}
	for _, mount := range mounts {
		if !slices.Contains(spec.Mounts, mount) {
			spec.Mounts = append(spec.Mounts, mount)
		}
	}
}

func isVirtual(entry policy.Entry) bool { return entry.Virtual != nil }

// hoistShares shortens a spec. It makes the first entry's shares the policy's default, and keeps shares only on the entries that differ.
// The spec must have an entry, and every entry must have its shares set, as convertGroup leaves them.
func hoistShares(spec *policy.Spec) {
	shares := *spec.Devices[0].Shares
	if shares > 1 {
		spec.Shares = &shares
	}
	for i := range spec.Devices {
		if entry := &spec.Devices[i]; *entry.Shares == shares {
			entry.Shares = nil
		}
	}
}
