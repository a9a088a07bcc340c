package fakehost

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"path"
	"strconv"
	"strings"
)

// CPUs adds processors, numbered as on x86: the first thread of every core, then the second.
func (h *Host) CPUs(sockets, coresPerSocket, threadsPerCore int) {
	cores := sockets * coresPerSocket
	for cpu := range cores * threadsPerCore {
		core := cpu % cores
		var siblings []string
		for thread := range threadsPerCore {
			siblings = append(siblings, strconv.Itoa(core+thread*cores))
		}
		dir := fmt.Sprintf("/sys/devices/system/cpu/cpu%d", cpu)
		h.Attributes(dir+"/topology", map[string]string{
			"thread_siblings_list": strings.Join(siblings, ","), "physical_package_id": strconv.Itoa(core / coresPerSocket),
		})
		h.register("/sys/bus/cpu/devices", dir) // This lists the directory on its bus, with symlinks both ways.
	}
}

// IntelPower puts the processors under intel_idle and an active intel_pstate, with
// turbo on and a frequency policy for each governor.
func (h *Host) IntelPower(governors ...string) {
	const dir = "/sys/devices/system/cpu"
	h.Attributes(dir, map[string]string{"cpuidle/current_driver": "intel_idle", "intel_pstate/status": "active", "intel_pstate/no_turbo": "0"})
	h.Attributes("/sys/module/intel_idle/parameters", map[string]string{"max_cstate": "9"})
	for i, governor := range governors {
		h.Attributes(fmt.Sprintf("%s/cpufreq/policy%d", dir, i), map[string]string{"affected_cpus": strconv.Itoa(i), "scaling_governor": governor})
	}
}

// NUMANodes adds NUMA nodes, whose ids need not be consecutive. Each has 16 GiB and no CPUs.
func (h *Host) NUMANodes(ids ...int) {
	for i, id := range ids {
		dir := fmt.Sprintf("/sys/devices/system/node/node%d", id)
		// The file distance has an entry for each NUMA node: 10 for this one, and 21 for any other.
		h.Attributes(dir, map[string]string{
			"meminfo":  fmt.Sprintf("Node %d MemTotal:       16777216 kB", id),
			"distance": strings.Repeat("21 ", i) + "10" + strings.Repeat(" 21", len(ids)-i-1),
		})
		h.File(dir+"/cpulist", "\n")
		h.register("/sys/bus/node/devices", dir)
	}
}

// HugePages sets the number of huge pages of one size.
func (h *Host) HugePages(kiB, count int) {
	h.Attributes(fmt.Sprintf("/sys/kernel/mm/hugepages/hugepages-%dkB", kiB), map[string]string{"nr_hugepages": strconv.Itoa(count)})
}

// Swap sets the swap files in use, which may be none.
func (h *Host) Swap(files ...string) {
	lines := []string{"Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"}
	for _, file := range files {
		lines = append(lines, file+"\t\t\t\tfile\t\t524284\t\t0\t\t-2\n")
	}
	h.File("/proc/swaps", strings.Join(lines, ""))
}

// nvdimm adds a device of persistent memory, such as dax0.0 of type nd_dax. Its mode may be empty.
func (h *Host) nvdimm(name, devtype, mode string) {
	dir := "/sys/devices/LNXSYSTM:00/LNXSYBUS:00/ACPI0012:00/ndbus0/" + name
	h.Attributes(dir, map[string]string{"devtype": devtype, "mode": mode})
	h.register("/sys/bus/nd/devices", dir)
}

// kernel is a running kernel.
type kernel struct {
	Release string
	// Config has lines such as PREEMPT=y. They go in /boot, or with ConfigInProc in /proc/config.gz.
	Config       []string
	ConfigInProc bool
	// Loaded and BuiltIn are names of modules.
	Loaded, BuiltIn []string
	KVM, SELinux    bool
}

// boot describes the kernel in /proc, /boot and /lib/modules. As on most
// distributions, /lib is a symlink to /usr/lib.
func (h *Host) boot(k kernel) {
	formatEach := func(format string, items []string) string {
		var out strings.Builder
		for _, item := range items {
			fmt.Fprintf(&out, format, item)
		}
		return out.String()
	}
	h.File("/proc/sys/kernel/osrelease", k.Release+"\n")
	h.File("/proc/modules", formatEach("%s 16384 0 - Live 0x0000000000000000\n", k.Loaded))
	h.File("/usr/lib/modules/"+k.Release+"/modules.builtin", formatEach("kernel/drivers/%s.ko\n", k.BuiltIn))
	h.Symlink("/lib", "usr/lib")

	config := "#\n# Automatically generated file; DO NOT EDIT.\n#\n# CONFIG_NO_HZ_FULL is not set\n" + formatEach("CONFIG_%s\n", k.Config)
	if k.ConfigInProc {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, err := writer.Write([]byte(config))
		h.must(err)
		h.must(writer.Close())
		h.File("/proc/config.gz", packed.String())
	} else if k.Config != nil {
		h.File("/boot/config-"+k.Release, config)
	}
	if k.KVM {
		h.Dir("/sys/devices/virtual/misc/kvm")
	}
	if k.SELinux {
		h.File("/sys/fs/selinux/enforce", "1")
	}
}

// OSRelease names the distribution. As is usual, /etc/os-release is a symlink.
func (h *Host) OSRelease(id, version string) {
	h.File("/usr/lib/os-release", fmt.Sprintf("PRETTY_NAME=\"%s %s\"\nID=%[1]s\nVERSION_ID=\"%[2]s\"\n", id, version))
	h.Link("/etc/os-release", "/usr/lib/os-release")
}

// dmi sets what the firmware says of the machine, such as sys_vendor.
func (h *Host) dmi(attributes map[string]string) {
	h.Attributes("/sys/devices/virtual/dmi/id", attributes)
}

// disk adds a block device below the sysfs directory parent, and returns the device's directory for [Host.Unplug].
func (h *Host) disk(parent, name string, rotational bool) (sysPath string) {
	sysPath = path.Join(parent, "block", name)
	queue := map[string]string{"dax": "0", "rotational": "0", "nr_zones": "0", "zoned": "none"}
	if rotational {
		queue["rotational"] = "1"
	}
	h.Attributes(sysPath+"/queue", queue)
	h.register("/sys/block", sysPath)
	return sysPath
}

// FeatureFile writes a file in Node Feature Discovery's directory features.d, through which other programs report features.
func (h *Host) FeatureFile(name, content string) {
	h.File("/etc/kubernetes/node-feature-discovery/features.d/"+name, content)
}
