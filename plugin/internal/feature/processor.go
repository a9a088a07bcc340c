package feature

import (
	"strconv"
	"strings"

	"github.com/klauspost/cpuid/v2"
)

// processor is what the CPU says of itself. It always describes the CPU that runs this program, even if --host-root points at another
// machine's files.
type processor struct {
	info *cpuid.CPUInfo
	// flags names the CPU's capabilities, such as AVX2 or NEON.
	flags []string
	// leaf runs the x86 CPUID instruction. The leaf and subleaf choose which information it returns. A leaf that the CPU lacks gives zeros.
	leaf func(leaf, subleaf uint32) registers
}

type registers struct{ eax, ebx, ecx, edx uint32 }

// hwcapNames lists, by architecture, the name of each bit of AT_HWCAP and AT_HWCAP2, lowest first.
// The order is that of the kernel's uapi/asm/hwcap.h.
var hwcapNames = map[string][2]string{
	"arm": {
		`SWP HALF THUMB 26BIT FASTMUL FPA VFP EDSP JAVA IWMMXT CRUNCH THUMBEE NEON VFPv3 VFPv3D16 TLS VFPv4 IDIVA IDIVT VFPD32 LPAE EVTSTRM`,
		`AES PMULL SHA1 SHA2 CRC32`,
	},
	"arm64": {
		`FP ASIMD EVTSTRM AES PMULL SHA1 SHA2 CRC32 ATOMICS FPHP ASIMDHP CPUID ASIMDRDM JSCVT FCMA LRCPC
		DCPOP SHA3 SM3 SM4 ASIMDDP SHA512 SVE ASIMDFHM DIT USCAT ILRCPC FLAGM SSBS SB PACA PACG`,
		`DCPODP SVE2 SVEAES SVEPMULL SVEBITPERM SVESHA3 SVESM4 FLAGM2 FRINT SVEI8MM SVEF32MM SVEF64MM SVEBF16 I8MM BF16 DGH
		RNG BTI MTE ECV AFP RPRES MTE3 SME SMEI16I64 SMEF64F64 SMEI8I32 SMEF16F32 SMEB16F32 SMEF32F32 SMEFA64 WFXT EBF16 SVEEBF16`,
	},
}

// hwcapFlags returns the names of an Arm CPU's capabilities. The kernel passes them to each process as two bit masks in its auxiliary
// vector, auxv, which is a list of tags with values.
func hwcapFlags(arch string, auxv [][2]uintptr) (flags []string) {
	const atHWCAP, atHWCAP2 = 16, 26
	names := map[uintptr]string{atHWCAP: hwcapNames[arch][0], atHWCAP2: hwcapNames[arch][1]}
	for _, entry := range auxv {
		tag, bits := entry[0], entry[1]
		for bit, name := range strings.Fields(names[tag]) {
			if bits>>bit&1 != 0 {
				flags = append(flags, name)
			}
		}
	}
	return flags
}

// readCPUID reads the feature cpu.cpuid, which has the CPU's flags.
func readCPUID(r *reading) Feature {
	feature := flagsOf(r.processor.flags)
	if r.processor.info.X64Level() > 0 { // On amd64 the attributes exist even if they are empty.
		feature.Attributes = map[string]string{}
	}
	if level := r.processor.info.AVX10Level; level > 0 {
		feature.Attributes = map[string]string{"AVX10_VERSION": strconv.Itoa(int(level))}
	}
	return feature
}

// readModel reads the feature cpu.model.
func readModel(r *reading) Feature {
	info := r.processor.info
	var hypervisor string
	switch {
	case !info.VM():
		hypervisor = "none"
	case info.HypervisorVendorID != cpuid.VendorUnknown:
		hypervisor = strings.ToLower(info.HypervisorVendorID.String())
	case info.HypervisorVendorString != "":
		hypervisor = strings.Trim(labelSafe(info.HypervisorVendorString), "_")
	default:
		hypervisor = "unknown"
	}
	return Feature{Attributes: map[string]string{
		"vendor_id":  info.VendorID.String(),
		"family":     strconv.Itoa(info.Family),
		"id":         strconv.Itoa(info.Model),
		"hypervisor": hypervisor,
	}}
}

// readRDT reads which parts of Intel's Resource Director Technology the CPU has. The bits are in Intel's Software Developer's Manual, under
// CPUID.
func readRDT(r *reading) Feature {
	const extendedFeatures, monitoring, allocation = 0x7, 0xf, 0x10 // CPUID leaves
	const canMonitor, canAllocate, canMonitorL3 = 12, 15, 1         // bits
	rdt, leaf := map[string]string{}, r.processor.leaf
	mark := func(name string, supported bool) {
		if supported {
			rdt[name] = "true"
		}
	}
	extended := leaf(extendedFeatures, 0).ebx
	if hasBit(extended, canMonitor) && hasBit(leaf(monitoring, 0).edx, canMonitorL3) {
		events := leaf(monitoring, 1).edx
		rdt["RDTMON"] = "true"
		mark("RDTCMT", hasBit(events, 0))                      // monitoring of cache use
		mark("RDTMBM", hasBit(events, 1) && hasBit(events, 2)) // monitoring of total and local memory bandwidth
	}
	if hasBit(extended, canAllocate) {
		resources := leaf(allocation, 0).ebx
		mark("RDTL3CA", hasBit(resources, 1)) // allocation of the L3 cache
		mark("RDTL2CA", hasBit(resources, 2)) // allocation of the L2 cache
		mark("RDTMBA", hasBit(resources, 3))  // allocation of memory bandwidth
	}
	if rdt["RDTL3CA"] != "" {
		if classes, found := r.reader.Number("/sys/fs/resctrl/info/L3/num_closids"); found {
			rdt["RDTL3CA_NUM_CLOSID"] = strconv.Itoa(classes - 1) // resctrl's default group takes one class of service.
		}
	}
	return Feature{Attributes: rdt}
}

func hasBit(register uint32, bit int) bool { return register&(1<<bit) != 0 }
