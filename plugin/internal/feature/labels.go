package feature

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/kubename"
)

const labelPrefix = "feature.node.kubernetes.io/"

// Labels returns the Node labels that follow from the features, such as feature.node.kubernetes.io/cpu-cpuid.AVX2=true. Features are
// grouped into sources, and the source, here cpu, is part of the key's prefix. As in Node Feature Discovery, the labels of the sources
// custom (RDMA) and local (feature files) get no prefix here: the controller adds the default one.
func (s *Scanner) Labels() map[string]string {
	core := &s.options.Config.Core
	labels := map[string]string{}
	whitelist := regexp.MustCompile(core.LabelWhiteList) // The settings have been validated.
	for _, source := range discovery.SourceNames() {
		if !core.LabelSources.Has(source) {
			continue
		}
		l := labeller{features: s.features, config: &s.options.Config.Sources, labels: map[string]string{}}
		prefix := labelPrefix + source + "-"
		if source == "custom" || source == localSource {
			prefix = ""
		}
		l.collect(source)
		for name, value := range l.labels {
			key := prefix + name
			withoutDomain := key[strings.Index(key, "/")+1:] // This is the whole key if it has no slash.
			if kubename.IsLabelKey(key) && kubename.IsLabelValue(value) && whitelist.MatchString(withoutDomain) {
				labels[key] = value
			}
		}
	}
	return labels
}

// labeller collects the labels of one source, such as cpu, without their prefix. A label is either set to true on a condition, or
// copied from an attribute of a feature.
type labeller struct {
	features Set
	config   *discovery.Sources
	labels   map[string]string
}

func (l labeller) collect(source string) {
	switch source {
	case "cpu":
		l.cpu()
	case "kernel":
		l.kernel()
	case "memory":
		l.setIf("numa", l.features["memory.numa"].Attributes["is_numa"] == "true")
		l.setIf("swap", l.features["memory.swap"].Attributes["enabled"] == "true")
		l.setIf("nv.present", len(l.features["memory.nv"].Instances) > 0)
		l.setIf("nv.dax", l.anyHas("memory.nv", "devtype", "nd_dax"))
	case "network":
		l.setIf("sriov.capable", l.anyPositive("network.device", "sriov_totalvfs"))
		l.setIf("sriov.configured", l.anyPositive("network.device", "sriov_numvfs"))
	case "pci":
		l.bus("pci.device", &l.config.PCI, discovery.PCILabelFields())
	case "usb":
		l.bus("usb.device", &l.config.USB, discovery.USBLabelFields())
	case "storage":
		l.setIf("nonrotationaldisk", l.anyHas("storage.block", "rotational", "0"))
	case "system":
		l.copyOnly("os_release.", "system.osrelease", "ID", "VERSION_ID", "VERSION_ID.major", "VERSION_ID.minor")
	case "custom":
		const mellanox = "15b3"
		modules := l.features["kernel.loadedmodule"].Flags
		l.setIf("rdma.capable", l.anyHas("pci.device", "vendor", mellanox))
		l.setIf("rdma.available", slices.Contains(modules, "ib_uverbs") && slices.Contains(modules, "rdma_ucm"))
	case localSource:
		l.copyAllBut("", "local.label")
	}
}

func (l labeller) cpu() {
	for _, flag := range l.features["cpu.cpuid"].Flags {
		l.setIf("cpuid."+flag, l.config.CPU.CPUID.Allows(flag))
	}
	// Copy every attribute of these features: vendor_id of cpu.model gives the label model.vendor_id.
	for _, name := range []string{"cpuid", "model", "cstate", "pstate", "coprocessor"} {
		l.copyAllBut(name+".", "cpu."+name)
	}
	// The four attributes that are named here are amounts, and get no label.
	l.copyAllBut("security.", "cpu.security", "sgx.epc", "tdx.total_keys", "sev.asids", "sev.encrypted_state_ids")
	l.copyAllBut("power.sst_", "cpu.sst")
	l.copyOnly("", "cpu.topology", "hardware_multithreading")
}

func (l labeller) kernel() {
	l.copyAllBut("version.", "kernel.version")
	l.copyOnly("config.", "kernel.config", l.config.Kernel.ConfigOpts...)
	for _, option := range l.config.Kernel.ConfigOpts { // An option that is built in (y) or a module (m) becomes true.
		value := l.labels["config."+option]
		l.setIf("config."+option, value == "y" || value == "m")
	}
	l.setIf("selinux.enabled", l.features["kernel.selinux"].Attributes["enabled"] == "true")
}

// bus makes a label such as 0300_10de.present for each PCI or USB device whose class the config lists. The name joins the values of the
// configured fields, here class and vendor, in fieldOrder.
func (l labeller) bus(feature string, config *discovery.Bus, fieldOrder []string) {
	for _, device := range l.features[feature].Instances {
		if !config.Allows(device["class"]) {
			continue
		}
		var values []string
		for _, field := range fieldOrder {
			if slices.Contains(config.DeviceLabelFields, field) {
				values = append(values, device[field])
			}
		}
		name := strings.Join(values, "_")
		l.setIf(name+".present", true)
		l.setIf(name+".sriov.capable", device["sriov_totalvfs"] != "")
	}
}

// setIf sets a label to true if a condition is met.
func (l labeller) setIf(name string, condition bool) {
	if condition {
		l.labels[name] = "true"
	}
}

// copyOnly makes a label prefix+name of each named attribute of a feature.
func (l labeller) copyOnly(prefix, feature string, names ...string) {
	for _, name := range names {
		if value, found := l.features[feature].Attributes[name]; found {
			l.labels[prefix+name] = value
		}
	}
}

// copyAllBut makes a label prefix+name of each attribute of a feature, except for the named attributes. With no names, it copies all.
func (l labeller) copyAllBut(prefix, feature string, names ...string) {
	for name, value := range l.features[feature].Attributes {
		if !slices.Contains(names, name) {
			l.labels[prefix+name] = value
		}
	}
}

// anyHas reports whether any instance of a feature has an attribute with a value.
func (l labeller) anyHas(feature, attribute, value string) bool {
	for _, instance := range l.features[feature].Instances {
		if instance[attribute] == value {
			return true
		}
	}
	return false
}

// anyPositive reports whether any instance of a feature has an attribute that is a number above 0.
func (l labeller) anyPositive(feature, attribute string) bool {
	for _, instance := range l.features[feature].Instances {
		if n, err := strconv.Atoi(instance[attribute]); err == nil && n > 0 {
			return true
		}
	}
	return false
}
