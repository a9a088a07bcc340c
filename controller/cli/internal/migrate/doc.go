// Package migrate translates the settings of the tools that nodefit replaces, and notes whatever it
// cannot translate exactly.
//
// # Settings that are kept in Git
//
// Helm values are read from these objects:
//
//   - Flux HelmRelease: `values`, and the ConfigMaps and Secrets of `valuesFrom`.
//   - Argo CD Application or ApplicationSet: `valuesObject`, `values`, `parameters`, `valueFiles`.
//   - k3s HelmChart, with its HelmChartConfig: `valuesContent`, `values`, `set`.
//   - kustomization.yaml: `valuesFile`, `valuesInline` and `additionalValuesFiles` of `helmCharts`.
//
// Give `-f` the objects and files that these name, too. A values file alone will also do. In the values, `import` finds a
// container's arguments and variables, config files, ConfigMaps and whole manifests, whichever chart they are for, and names every
// value that it skips. It renders no chart and expands no `${VARIABLE}`. If the settings are a chart's defaults, import the output
// of `helm get manifest`.
//
// # generic-device-plugin
//
//   - `count` becomes `shares`.
//   - `paths` becomes a `paths` entry. Outside `/dev` and `/run/udev/data`, add the path to the chart's `plugin.allowPaths`.
//   - `mountPath` becomes `containerPath`.
//   - `limit` is not needed. Every device of a group gets its plain paths, and each match of a glob goes to one device. Matches of
//     different globs are paired by their hardware, where sysfs shows it.
//   - `optional` becomes `optional`. An optional glob does not limit the number of devices. If the group's other paths are all
//     plain, all the glob's matches go to one device.
//   - `type: Mount` becomes `mounts`, with `virtual` if the group has nothing else. Mounts belong to the whole policy. Globs and
//     optional mounts are not carried over.
//   - `usb` becomes a `usb` entry each, with `expose: [raw]`. Each match is a separate device, whereas generic-device-plugin gave
//     all matches to one container. A USB device belongs to one resource. Unquoted IDs are hex.
//
// Remove `expose` to give pods a stick's tty or video device files too. A device that is unplugged stays listed as unhealthy for a
// while, whereas generic-device-plugin drops it.
//
// # smarter-device-manager
//
// Each device file is a resource, such as `smarter-devices/ttyUSB0`, and becomes a policy with `nummaxdevices` as its `shares`. For
// an open pattern such as `^ttyUSB[0-9]*$`, the names come from the Nodes and workloads among the files, and a further file needs a
// further policy. For `nvidia-gpu`, serve NVIDIA's CDI devices.
//
// # The RDMA shared device plugin
//
// `import rdma` and `import sriov` read their plugin's own files, or its part of a NicClusterPolicy or NicNodePolicy. Keep NVIDIA's
// operator for the other parts.
//
//   - `rdmaHcaMax`: `shares`.
//   - `vendors`, `deviceIDs`, `drivers`, `linkTypes`; `ifNames` or `devices`: a `pci` entry with `rdma: true`; its `linkNames`.
//   - One interface's name: one device, which has one share if it is a VF.
//   - Any other selector: `allocation: All`, so a holder gets every card. A node with none offers the resource too, so set a
//     `nodeSelector`.
//
// nodefit sets no link up, and never offers a card that has VFs or carries the default route. To share such cards, serve the path
// `/dev/infiniband`.
//
// # The SR-IOV device plugin
//
//   - The order of `resourceList`: `priority`: the first pool that selects a function still gets it.
//   - `deviceType`: `classes: ["02"]`, or `["12"]` for `accelerator`.
//   - `vendors`, `devices`, `drivers`, `linkTypes`, `acpiIndexes`, `pKeys`, `vdpaType`, `excludeTopology`, `additionalInfo`: the
//     same.
//   - `pciAddresses`, `isRdma`, `needVhostNet`: `addresses`, `rdma`, `vhostNet`.
//   - `pfNames`, `rootDevices`: `physicalFunctions`, `rootDevices`. Of several items for one PF, only the first is kept, as the
//     plugin reads no other.
//   - `auxNetDevice`, with `auxTypes`: `auxiliary`, with `types`.
//   - `ddpProfiles`: not carried over: the whole selector is left out, since the rest of it would select more.
//   - `--use-cdi`: not needed: CDI is used where the runtime has it on.
//
// A ConfigMap with a file for each node gives one policy for each distinct pool. If several policies have one resource name, give
// them node selectors.
//
// # The SR-IOV network operator
//
// Each SriovNetworkNodePolicy becomes a HostSetup, which needs the chart's `setup.enabled`, and a DevicePolicy. Those with the same
// resource and node selector share one DevicePolicy. `--domain` stands for the operator's `resourcePrefix`.
//
//   - `numVfs`, `mtu`, `nicSelector`: `virtualFunctions`, unless `externallyManaged` is set. The MTU goes to all of a PF's VFs. For a
//     PF that is the host's uplink, add `allowUplink`.
//   - `nicSelector.deviceID`: the VFs' ID, from the operator's ConfigMap `supported-nic-ids`. Without that, the selector needs
//     `pfNames` or `rootDevices`.
//   - `deviceType: vfio-pci`: `modules` and `drivers`. The IOMMU must be on already.
//   - `isRdma`, `needVhostNet`, `linkType`, `excludeTopology`: `rdma`, `vhostNet` with its modules, `linkTypes`, `excludeTopology`.
//     `linkType: ib` implies `rdma`.
//   - `priority`: the DevicePolicy's, as 99 minus the number, which is 99 unless it is set. HostSetups have none, so `import` names
//     those that would disagree about a PF or a VF.
//   - `eSwitchMode`, `bridge`, the making of `vdpaType`'s devices: not carried over.
//   - `nicSelector.netFilter`: not carried over: the whole policy is left out.
//
// # Node Feature Discovery
//
//   - nfd-master's file, `-options` and flags: `controller.config` and `instance`.
//   - nfd-worker's: `plugin.config`.
//   - `sources.custom`, and the files or ConfigMaps of `custom.d`: the NodeFeatureRule `nfd-worker-custom`, with shorthands spelled
//     out. Its labels are then subject to the controller's limits.
//   - A rule with `matchOn`: one with `matchAny`, and the same `custom-<name>` label.
//   - nfd-topology-updater's `excludeList`: `topology.excludeList`.
//   - Feature gates, such as `DisableAutoPrefix` and `NodeFeatureGroupAPI`: not carried over.
package migrate
