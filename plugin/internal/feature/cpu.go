package feature

import (
	"strconv"
	"strings"

	"github.com/klauspost/cpuid/v2"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

const (
	cpuBus    = "/sys/bus/cpu/devices"
	cpuSystem = "/sys/devices/system/cpu"
)

// cpuReaders lists the features of the cpu source. Each row has the feature's name, the changes to the host after which it is read again,
// and the function that reads it. The features and their attributes are those of Node Feature Discovery.
func cpuReaders() []featureReader {
	return []featureReader{
		{"cpu.cpuid", host.ChangeCPU, readCPUID},
		{"cpu.model", host.ChangeCPU, readModel},
		{"cpu.cstate", host.ChangeSettings, readCState},
		{"cpu.pstate", host.ChangeSettings | host.ChangeCPU, readPState},
		{"cpu.rdt", host.ChangeSettings, readRDT},
		{"cpu.security", host.ChangeModules, readSecurity},
		{"cpu.sst", host.ChangeSettings | host.ChangeCPU, readSST},
		{"cpu.topology", host.ChangeCPU, readTopology},
		{"cpu.coprocessor", host.ChangeCPU, readCoprocessor},
	}
}

// readCState says whether Intel's idle driver may use sleep states.
func readCState(r *reading) Feature {
	if driver, _ := r.reader.Word(cpuSystem + "/cpuidle/current_driver"); driver == "intel_idle" {
		if deepest, found := r.reader.Number("/sys/module/intel_idle/parameters/max_cstate"); found {
			return r.enabledIf(deepest > 0) // This is a feature with the one attribute "enabled".
		}
	}
	return Feature{Attributes: map[string]string{}}
}

// readPState describes Intel's frequency scaling driver. The feature is empty if that driver is missing or off.
func readPState(r *reading) Feature {
	pstate := map[string]string{}
	status, found := r.reader.Word(cpuSystem + "/intel_pstate/status")
	if !found || status == "off" {
		return Feature{Attributes: pstate}
	}
	pstate["status"] = status
	if off, found := r.reader.Number(cpuSystem + "/intel_pstate/no_turbo"); found {
		pstate["turbo"] = strconv.FormatBool(off == 0)
	}
	if status == "active" { // Only in this mode does the driver use its own governors.
		if governor := commonGovernor(r); governor != "" {
			pstate["scaling_governor"] = governor
		}
	}
	return Feature{Attributes: pstate}
}

// commonGovernor returns the scaling governor of all the CPUs that are online, or "" if they differ. A policy here is cpufreq's word for
// CPUs that are scaled together.
func commonGovernor(r *reading) (common string) {
	policies, _ := r.reader.List(cpuSystem + "/cpufreq")
	for _, policy := range policies {
		dir := cpuSystem + "/cpufreq/" + policy
		if r.reader.Optional(dir+"/affected_cpus") == "" { // The read fails if all its CPUs are offline, which Optional gives as "".
			continue
		}
		if governor, found := r.reader.Word(dir + "/scaling_governor"); found {
			if common != "" && common != governor {
				return ""
			}
			common = governor
		}
	}
	return common
}

// guestProtection is a way in which the host can run encrypted virtual machines.
type guestProtection struct {
	name string
	// file contains Y or 1 if the protection is enabled.
	file string
	// resource names the line of the cgroup file misc.capacity that limits the number of such guests, and countAttribute is the attribute
	// that reports this limit. Both are empty if there is no such line.
	resource, countAttribute string
}

var guestProtections = []guestProtection{
	{name: "tdx", file: "/sys/module/kvm_intel/parameters/tdx", resource: "tdx", countAttribute: "tdx.total_keys"},
	{name: "sev", file: "/sys/module/kvm_amd/parameters/sev", resource: "sev", countAttribute: "sev.asids"},
	{name: "sev.es", file: "/sys/module/kvm_amd/parameters/sev_es", resource: "sev_es", countAttribute: "sev.encrypted_state_ids"},
	{name: "sev.snp", file: "/sys/module/kvm_amd/parameters/sev_snp"},
	{name: "se", file: "/sys/firmware/uv/prot_virt_host"},
}

// readSecurity reports SGX enclaves, whether this machine is a TDX guest, and which encrypted guests it can run.
func readSecurity(r *reading) Feature {
	security := map[string]string{}
	var enclaveBytes uint64
	for _, section := range r.processor.info.SGX.EPCSections {
		enclaveBytes += section.EPCSize
	}
	if r.processor.info.SGX.Available && enclaveBytes > 0 {
		security["sgx.enabled"] = "true"
		security["sgx.epc"] = strconv.FormatUint(enclaveBytes, 10)
	}
	if r.processor.info.Has(cpuid.TDX_GUEST) {
		security["tdx.protected"] = "true"
	}
	for _, kind := range guestProtections {
		if value, _ := r.reader.Word(kind.file); value != "Y" && value != "1" {
			continue
		}
		security[kind.name+".enabled"] = "true"
		if kind.resource == "" {
			continue
		}
		// Read up to 4 KiB from the first of these paths that can be read. One is for cgroup v2, and the other for v1.
		capacities, _ := r.reader.File(4<<10, "/sys/fs/cgroup/misc.capacity", "/sys/fs/cgroup/misc/misc.capacity")
		if count := parseCapacity(capacities, kind.resource); count != "" {
			security[kind.countAttribute] = count
		}
	}
	return Feature{Attributes: security}
}

// parseCapacity returns a resource's limit from the content of misc.capacity, which has lines such as "sev 509", or "".
func parseCapacity(content, resource string) string {
	for line := range strings.Lines(content) {
		if name, count, _ := strings.Cut(strings.TrimSpace(line), " "); name == resource && isDigits(count) {
			return count
		}
	}
	return ""
}

// readSST finds Intel's Speed Select, under which some cores run above the nominal base frequency.
func readSST(r *reading) Feature {
	const frequencyLeaf = 0x16 // With this input, the CPUID instruction gives the base frequency in the low half of EAX.
	sst := map[string]string{}
	nominalMHz := int(r.processor.leaf(frequencyLeaf, 0).eax & 0xffff)
	if nominalMHz == 0 { // The CPU does not report its base frequency.
		return Feature{Attributes: sst}
	}
	cpus, _ := r.reader.List(cpuBus)
	for _, cpu := range cpus {
		kHz, _ := strconv.Atoi(r.reader.Optional(cpuBus + "/" + cpu + "/cpufreq/base_frequency")) // An offline CPU counts as 0.
		if kHz/1000 > nominalMHz {
			sst["bf.enabled"] = "true"
			break
		}
	}
	return Feature{Attributes: sst}
}

// readTopology reports the number of sockets, and whether any core has several threads.
func readTopology(r *reading) Feature {
	cpus, _ := r.reader.List(cpuBus)
	threaded, sockets := false, map[string]bool{}
	for _, cpu := range cpus { // An offline CPU has no topology files, and so adds nothing.
		siblings, _ := r.reader.Word(cpuBus + "/" + cpu + "/topology/thread_siblings_list")
		threaded = threaded || strings.ContainsAny(siblings, ",-") // A list such as 0,4 or 0-1 means several threads on one core.
		if socket, found := r.reader.Word(cpuBus + "/" + cpu + "/topology/physical_package_id"); found {
			sockets[socket] = true
		}
	}
	if len(sockets) == 0 {
		return Feature{Attributes: map[string]string{}}
	}
	return Feature{Attributes: map[string]string{
		"hardware_multithreading": strconv.FormatBool(threaded),
		"socket_count":            strconv.Itoa(len(sockets)),
	}}
}

// readCoprocessor finds the gzip accelerator of IBM Power processors.
func readCoprocessor(r *reading) Feature {
	coprocessors := map[string]string{}
	if r.reader.Root.Exists("/sys/devices/vio/ibm,compression-v1/nx_gzip_caps") {
		coprocessors["nx_gzip"] = "true"
	}
	return Feature{Attributes: coprocessors}
}
