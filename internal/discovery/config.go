// Package discovery holds the settings of feature discovery: the file behind the
// plugin's --config, which has the keys of nfd-worker.conf.
package discovery

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Config says which features are read, and which become labels.
//
// It is the plugin's file, `--config`, which the chart fills from `plugin.config`, and has the keys of nfd-worker.conf. A change
// takes effect without a restart. An unknown key or a bad value is refused by file and line. The last good settings then stay,
// across a restart too. If there are none yet, the plugin does not start.
type Config struct {
	// Core has the settings that span sources.
	Core Core `json:"core"`
	// Sources has the settings of each source.
	Sources Sources `json:"sources"`
}

// Core is the settings that span sources.
type Core struct {
	// FeatureSources are the sources to read, out of cpu, kernel, memory, network, pci, storage, system, usb and local. `-name` takes one
	// out. Devices do not depend on this list.
	FeatureSources SourceList `json:"featureSources"`
	// LabelSources are the sources that give labels: any of the feature sources, and custom.
	LabelSources SourceList `json:"labelSources"`
	// Sources is the older way to set both lists, and overrides them.
	Sources SourceList `json:"sources,omitzero"`
	// LabelWhiteList is a regular expression for the part of a label's key after any slash.
	LabelWhiteList string `json:"labelWhiteList,omitzero"`
	// NoPublish leaves the node's NodeFeature as it is.
	NoPublish bool `json:"noPublish,omitzero"`
	// NoPublishFeatures give labels, but are left out of the NodeFeature. A trailing * matches any ending.
	NoPublishFeatures []string `json:"noPublishFeatures,omitzero"`
	// SleepInterval is how often every feature is read again: at least 1s, or 0 for never.
	SleepInterval Duration `json:"sleepInterval"`

	// Klog is nfd-worker's, and has no effect.
	Klog yamlfile.Ignored `json:"klog,omitzero"`
	// OwnerRefs is nfd-worker's, and has no effect.
	OwnerRefs yamlfile.Ignored `json:"ownerRefs,omitzero"`
	// NoOwnerRefs is nfd-worker's, and has no effect.
	NoOwnerRefs yamlfile.Ignored `json:"noOwnerRefs,omitzero"`
}

// Sources is the settings of each source.
type Sources struct {
	// CPU chooses the labels of CPU flags.
	CPU CPU `json:"cpu"`
	// Kernel chooses the labels of kernel options.
	Kernel Kernel `json:"kernel"`
	// PCI chooses the labels of PCI functions.
	PCI Bus `json:"pci"`
	// USB chooses the labels of USB devices.
	USB Bus `json:"usb"`
	// Custom is nfd-worker's own rules. It must be empty.
	Custom []yamlfile.Ignored `json:"custom,omitzero"`
	// Local has had no settings since nfd-worker dropped hooks.
	Local yamlfile.Ignored `json:"local,omitzero"`
}

// CPU is the settings of the cpu source.
type CPU struct {
	// CPUID filters the flags.
	CPUID FlagFilter `json:"cpuid"`
}

// FlagFilter chooses the CPU flags that become labels.
type FlagFilter struct {
	// AttributeBlacklist lists the flags that get no label.
	AttributeBlacklist []string `json:"attributeBlacklist"`
	// AttributeWhitelist, unless it is empty, takes the place of the blacklist.
	AttributeWhitelist []string `json:"attributeWhitelist,omitzero"`
}

// Kernel is the settings of the kernel source.
type Kernel struct {
	// KconfigFile is a host path to try before the usual ones. In the chart it must be below one of `plugin.kernelDirs`.
	KconfigFile string `json:"kconfigFile,omitzero"`
	// ConfigOpts are the options that become labels, without CONFIG_.
	ConfigOpts []string `json:"configOpts"`
}

// Bus chooses the PCI or USB devices that get a label, and what goes into its name.
type Bus struct {
	// DeviceClassWhitelist lists the first hex digits, in quotes, of the classes that get a label.
	DeviceClassWhitelist []string `json:"deviceClassWhitelist"`
	// DeviceLabelFields go into the label's name, in this order: class, vendor, device, and then subsystem_vendor and subsystem_device
	// for PCI, or serial for USB.
	DeviceLabelFields []string `json:"deviceLabelFields"`
}

// SourceNames returns the sources in order of precedence: a later source's labels override an earlier source's.
func SourceNames() []string {
	return []string{"cpu", "kernel", "memory", "network", "pci", "storage", "system", "usb", "custom", "local"}
}

// FeatureNames returns the features that the plugin can report, in order.
func FeatureNames() []string {
	return strings.Fields(`cpu.coprocessor cpu.cpuid cpu.cstate cpu.model cpu.pstate cpu.rdt cpu.security cpu.sst cpu.topology
		kernel.config kernel.enabledmodule kernel.kvm kernel.loadedmodule kernel.selinux kernel.version local.feature local.label
		memory.hugepages memory.numa memory.nv memory.swap network.device network.uplink network.virtual
		pci.auxiliary pci.device pci.mediated pci.vdpa storage.block storage.disk system.dmiid system.name system.osrelease system.video usb.device`)
}

// PCILabelFields returns the fields that may go into a PCI label's name, in their order in that name.
func PCILabelFields() []string {
	return []string{"class", "vendor", "device", "subsystem_vendor", "subsystem_device"}
}

// USBLabelFields returns the fields that may go into a USB label's name, in their order in that name.
func USBLabelFields() []string { return []string{"class", "vendor", "device", "serial"} }

// Default returns nfd-worker's defaults.
func Default() *Config {
	return &Config{
		Core: Core{FeatureSources: SourceList{all}, LabelSources: SourceList{all}, SleepInterval: Duration(time.Minute)},
		Sources: Sources{
			CPU: CPU{CPUID: FlagFilter{AttributeBlacklist: strings.Fields(`AVX10 BMI1 BMI2 CLMUL CMOV CX16 ERMS F16C HTT LZCNT
				MMX MMXEXT NX POPCNT RDRAND RDSEED RDTSCP SGX SGXLC SSE SSE2 SSE3 SSE4 SSE42 SSSE3 TDX_GUEST`)}},
			Kernel: Kernel{ConfigOpts: []string{"NO_HZ", "NO_HZ_IDLE", "NO_HZ_FULL", "PREEMPT"}},
			PCI:    Bus{DeviceClassWhitelist: []string{"03", "0b40", "12"}, DeviceLabelFields: []string{"class", "vendor"}},
			USB:    Bus{DeviceClassWhitelist: []string{"0e", "ef", "fe", "ff"}, DeviceLabelFields: []string{"class", "vendor", "device"}},
		},
	}
}

// SourceList is read from left to right: "all" or a name adds, and "-name" takes away.
type SourceList []string

const all = "all"

// Has reports whether the list selects a source.
func (l SourceList) Has(source string) (selected bool) {
	for _, entry := range l {
		name, takesAway := strings.CutPrefix(entry, "-")
		if name == source || entry == all {
			selected = !takesAway
		}
	}
	return selected
}

// Interval returns SleepInterval, raised to at least a second. It returns 0, for never, if SleepInterval is 0 or negative.
func (c *Core) Interval() time.Duration {
	if c.SleepInterval <= 0 {
		return 0
	}
	return max(time.Duration(c.SleepInterval), time.Second)
}

// Withholds reports whether a feature is left out of the NodeFeature.
func (c *Core) Withholds(feature string) bool { return MatchesAny(c.NoPublishFeatures, feature) }

// MatchesAny reports whether a feature's name matches one of the patterns, in which a trailing * matches any ending.
func MatchesAny(patterns []string, feature string) bool {
	for _, pattern := range patterns {
		prefix, hasStar := strings.CutSuffix(pattern, "*")
		if pattern == feature || (hasStar && strings.HasPrefix(feature, prefix)) {
			return true
		}
	}
	return false
}

// Allows reports whether a CPU flag becomes a label.
func (f *FlagFilter) Allows(flag string) bool {
	if len(f.AttributeWhitelist) > 0 {
		return slices.Contains(f.AttributeWhitelist, flag)
	}
	return !slices.Contains(f.AttributeBlacklist, flag)
}

// Allows reports whether devices of a class get a label.
func (b *Bus) Allows(class string) bool {
	for _, prefix := range b.DeviceClassWhitelist {
		if strings.HasPrefix(class, strings.ToLower(prefix)) {
			return true
		}
	}
	return false
}

// Duration is written as 90s or 1h30m.
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalJSON implements [json.Marshaler].
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(d.String()) }

// UnmarshalJSON implements [json.Unmarshaler]. Only 0 needs no unit: nfd-worker
// reads other numbers as nanoseconds, which no user intends.
func (d *Duration) UnmarshalJSON(data []byte) error {
	parsed, err := time.ParseDuration(strings.Trim(string(data), `"`))
	if err != nil {
		return fmt.Errorf("must be a duration with a unit, such as 60s, not %.64s", data)
	}
	*d = Duration(parsed)
	return nil
}
