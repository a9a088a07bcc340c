// Package feature describes the host as Node Feature Discovery does: the same
// features, value formats and built-in labels.
//
// # Features
//
// A feature has flags (names), attributes (names with values) or instances (one set of attributes for each device). Node Feature
// Discovery (NFD) v0.19 has all but `storage.disk`, `network.uplink`, `pci.mediated`, `pci.auxiliary`, `pci.vdpa`, `system.video`,
// the `port` of `usb.device`, and the last five attributes of `pci.device`.
//
//   - `cpu.cpuid` (flags, attributes): On amd64, CPUID flags, `X86_64_V1` to `V4` and the attribute `AVX10_VERSION`. On arm64 and
//     arm, the kernel's hardware capabilities, such as `ASIMD` and `NEON`.
//   - `cpu.model` (attributes): `vendor_id`, `family`, `id`, `hypervisor`.
//   - `cpu.cstate` (attributes): `enabled`, under the `intel_idle` driver.
//   - `cpu.pstate` (attributes): `status`, `turbo`, and `scaling_governor` if all CPUs have the same.
//   - `cpu.rdt` (attributes): `RDTMON`, `RDTCMT`, `RDTMBM`, `RDTL3CA`, `RDTL3CA_NUM_CLOSID`, `RDTL2CA`, `RDTMBA`.
//   - `cpu.security` (attributes): `sgx.enabled`, `sgx.epc`, `tdx.enabled`, `tdx.total_keys`, `tdx.protected`, `sev.enabled`,
//     `sev.asids`, `sev.es.enabled`, `sev.encrypted_state_ids`, `sev.snp.enabled`, `se.enabled`; each is absent rather than
//     `false`.
//   - `cpu.sst` (attributes): `bf.enabled`.
//   - `cpu.topology` (attributes): `hardware_multithreading`, `socket_count`.
//   - `cpu.coprocessor` (attributes): `nx_gzip`.
//   - `kernel.version` (attributes): `full`; and `major`, `minor` and `revision`, which are the numbers that it starts with.
//   - `kernel.config` (attributes): Each option that is set, without `CONFIG_`.
//   - `kernel.loadedmodule` (flags): Loaded modules.
//   - `kernel.enabledmodule` (flags): Loaded and built-in modules.
//   - `kernel.selinux`, `kernel.kvm` (attributes): `enabled`, which for SELinux means enforcing.
//   - `memory.numa` (attributes): `is_numa`, `node_count`.
//   - `memory.swap` (attributes): `enabled`.
//   - `memory.hugepages` (attributes): `enabled`, and a count for each size, such as `hugepages-2Mi`.
//   - `memory.nv` (instances): `name`, `devtype`, `mode`.
//   - `network.device` (instances): `name`, `operstate`, `speed`, `mtu`, `sriov_numvfs`, `sriov_totalvfs`.
//   - `network.virtual` (instances): `name`, `operstate`, `speed`, `mtu`.
//   - `pci.device` (instances): `class`, `vendor`, `device`, `subsystem_vendor`, `subsystem_device`, `sriov_totalvfs`,
//     `iommu_group/type`, `iommu/intel-iommu/version`, `address`, `driver`, `numa_node`, `iommu_group`, `vfio`.
//   - `usb.device` (instances): `class`, `vendor`, `device`, `serial`, `port`. A device of class `00` has an instance for each
//     interface.
//   - `storage.block` (instances): `name`, `dax`, `rotational`, `nr_zones`, `zoned`.
//   - `storage.disk` (instances): Disks with hardware: `name`, `model`, `serial`, `wwid`, `transport`, `size` in bytes, the PCI
//     `address` and USB `port` above it, `in_use` by the host, and `spare` if it is unused, local and blank. Those two may lag by
//     `core.sleepInterval`.
//   - `network.uplink` (instances): Links that a default route depends on: `name`, `address`, `port`, and the `subfunction` that
//     has it, if any.
//   - `pci.mediated`, `pci.auxiliary`, `pci.vdpa` (instances): `name`, `parent`, `type`; for a mediated device also `type_name`.
//   - `system.video` (instances): Video devices on neither USB nor PCI: `name`, `parent`.
//   - `system.osrelease` (attributes): Each key of `/etc/os-release`, `VERSION_ID.major`, `VERSION_ID.minor`.
//   - `system.name` (attributes): `nodename`.
//   - `system.dmiid` (attributes): `bios_{date,vendor,version}`, `board_{asset_tag,name,vendor,version}`,
//     `chassis_{asset_tag,type,vendor,version}`, `product_{family,name,sku,version}`, `sys_vendor`.
//   - `local.feature`, `local.label` (attributes): The lines of feature files.
//
// Features that are read from the CPU itself, such as CPUID flags, describe the CPU that the plugin runs on, whatever `--host-root`
// is. The kernel's configuration is looked for in `/proc/config.gz`, `/usr/src`, `/usr/lib`, `/lib/modules` and `/boot`. The chart
// mounts only the directories in `plugin.kernelDirs`, which leaves out `/usr/src` by default.
//
// # Labels
//
// Each is under `feature.node.kubernetes.io/`. A label whose entry starts with "If" is `true` when the condition is met, and absent
// otherwise.
//
//   - `cpu-cpuid.<flag>`: If the CPU has the flag, and `sources.cpu.cpuid` lets it through.
//   - `cpu-cpuid.AVX10_VERSION`, `cpu-{model,cstate,pstate,coprocessor}.<element>`, `cpu-hardware_multithreading`,
//     `cpu-power.sst_bf.enabled`: The element's value.
//   - `cpu-security.<element>`: The element's value. The counts and `sgx.epc` get no label.
//   - `kernel-version.<element>`, `system-os_release.{ID,VERSION_ID,VERSION_ID.major,VERSION_ID.minor}`: The element's value.
//   - `kernel-config.<option>`: For `configOpts`: `true` for `y` and `m`, else the option's value.
//   - `kernel-selinux.enabled`, `memory-numa`, `memory-swap`: If SELinux is enforcing; if there are several NUMA nodes; if swap is
//     on.
//   - `memory-nv.present`, `memory-nv.dax`: If there is an NVDIMM device; if one has the type `nd_dax`.
//   - `network-sriov.capable`, `network-sriov.configured`: If a link can have VFs; if a link has VFs.
//   - `pci-<fields>.present`, `pci-<fields>.sriov.capable`: If there is such a device of a listed class, as in
//     `pci-0300_10de.present`; if it can have VFs.
//   - `usb-<fields>.present`: The same, as in `usb-ff_10c4_ea60.present`.
//   - `storage-nonrotationaldisk`: If any block device is not rotational.
//   - `rdma.capable`, `rdma.available`: If there is a PCI device of vendor `15b3`; if `ib_uverbs` and `rdma_ucm` are loaded. Their
//     source is `custom`.
//
// `scan` and the NodeFeature show the `rdma` labels, and feature files' labels, without the prefix. The controller adds it.
//
// # Feature files
//
// A directive is a comment line of the file:
//
//   - `# +expiry-time=<RFC 3339 time>` covers the lines up to the next such directive. They are dropped at that time.
//   - `# +no-label` covers the next line that has not expired. It is in `local.feature` alone.
//   - `# +no-feature` covers the next line that has not expired. It is a label and in `local.label`, but not in `local.feature`.
//
// Files are read in order of name, and later lines win, over built-in labels too. Names that start with a dot, directories and
// special files are skipped. CRLF, byte order marks and UTF-16 are read like plain UTF-8. A file that is emptied keeps its lines
// for 3 seconds, so `command > file` leaves no gap. For a slower command, write to a name that starts with a dot, and rename.
//
// # How changes are noticed
//
//   - USB, PCI and block devices, drivers, VFs, modules, CPUs and memory: the kernel's uevents.
//   - Links, their carrier and addresses, and default routes: rtnetlink.
//   - Feature files and settings: inotify, and a timer for each expiry.
//   - Swap, huge pages, SELinux, power settings, `os-release`: the scan at each `core.sleepInterval`.
//
// The sockets for the first two need the host's network namespace and no capability; if they cannot be opened, the plugin warns and
// relies on the periodic scan. Devices are read again at least once a minute, whatever `core.sleepInterval` is.
//
// # When something cannot be read
//
// A feature that the machine does not have is absent, with no message. If a file is unreadable, empty, oversized or malformed, its
// feature keeps its last value. The plugin logs that once, and lists it in NodeDevices and in `scan`. It does the same for a bad
// line or directive in a feature file, which it ignores.
//
// The last values survive a restart: the plugin saves changes in its state directory, at most every 30 seconds and at exit. After a
// restart, a PCI function or USB device that still cannot be read keeps its features, but is not offered to pods.
//
// # Differences from nfd-worker
//
// With default settings on an amd64 virtual machine, the two give the same labels, and the same features but for those named above.
// These differences are deliberate:
//
//   - veth and netkit links. In nfd-worker: in `network.virtual`, so each pod rewrites the NodeFeature. In nodefit: left out.
//   - A source or a feature file fails. In nfd-worker: its features and labels go. In nodefit: they stay, and the failure is
//     reported.
//   - A CPU is offline. In nfd-worker: `cpu.topology` is empty. In nodefit: it describes the others.
//   - `modules.builtin` is missing. In nfd-worker: no `kernel.enabledmodule`. In nodefit: it has the loaded modules.
//   - `name = value` in a feature file. In nfd-worker: the spaces are kept, and the label is dropped. In nodefit: they are trimmed.
//   - Unknown keys and bad values in the settings. In nfd-worker: mostly ignored. In nodefit: refused.
//   - Rules in `sources.custom` and `custom.d`. In nfd-worker: evaluated on the node. In nodefit: the first is refused and the
//     second is not read: import them as a NodeFeatureRule.
//   - The `fake` source; CPU flags on ppc64le and s390x. In nfd-worker: present. In nodefit: absent.
//
// # Limits on features
//
//   - Feature files: 64 KiB each, 256 KiB in all. Past that: a file that is too large keeps its last good lines; a file that would
//     exceed the total is left out. NodeDevices names both.
package feature
