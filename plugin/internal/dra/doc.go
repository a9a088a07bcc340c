// Package dra serves resources to the kubelet through Dynamic Resource Allocation. The companion writes the
// ResourceSlices and reads the ResourceClaims, so this package needs no API server.
//
// # Attributes
//
// `kubectl get resourceslices -o yaml` shows them. In a selector, `serial` is `device.attributes["nodefit.io"].serial`.
//
//   - All devices: `id` (the device ID), `policy`, `resource`, `productName`, and `bus`: `usb`, `pci`, `block`, `mdev`, `auxiliary`
//     or empty.
//   - Devices on USB: `vendor`, `product`, `class`, `serial`, `port`.
//   - PCI functions: `vendor`, `product`, `class`, `driver`, `physicalFunction` (the PF's address).
//   - Mediated and auxiliary devices: those of their parent function; `mdevUUID` for a mediated device.
//   - Disks: `serial`, `model`, and the capacity `size`.
//
// IDs and classes are lower-case hex, with no `0x`; a PCI class has all six digits. A device has every attribute of its kind, even
// if it is empty. A selector that reads an attribute which a device lacks stops the allocation, so test `bus` first where one
// policy has devices of several kinds.
//
// The next attributes are common to several drivers. A device has only those for which it has a value.
//
//   - `resource.kubernetes.io/numaNode`, `dra.net/numaNode`: the NUMA node of the PCI function that the device is, or is attached
//     to; none with `excludeTopology`.
//   - `resource.kubernetes.io/pcieRoot`: that function's root complex, such as `pci0000:00`.
//   - `resource.kubernetes.io/pciBusID`: a PCI function's address.
//   - `k8s.cni.cncf.io/resourceName`, `k8s.cni.cncf.io/deviceID`: a network function's resource and address. Multus up to 4.3.0
//     does not read them, and needs `api: DevicePlugin`.
//
// # Classes and slices
//
// Each resource has a DeviceClass, such as `zigbee.example.com` for `example.com/zigbee`. The controller deletes it with its last
// policy, and it goes at an uninstall. If the part after the slash has a dot, an underscore or a capital, the class's name has a
// hash: `kubectl get deviceclasses` shows it.
//
// A node's companion writes a pool of ResourceSlices for each resource, named `<node>/zigbee.example.com`. Each share is one device
// in a slice. Of many shares, a slice has those that are held and at least 32 more, and grows as claims come. An unhealthy device
// gets no new claim. `allocation` only orders the shares, and the scheduler takes the first that fits. DRA gives the kubelet's
// topology manager no hints.
//
// # What a container gets
//
// For each request that it uses, a container gets the files, `mounts` and variables that it would get from the device-plugin API.
// It also gets the devices' attributes, in a JSON file below `/var/run/kubernetes.io/dra-device-attributes`. KubeVirt 1.8.3 and
// later reads that file, for a request of one PCI function or mediated device. A variable whose name starts with `NODEFIT_HOLDER_`
// is nodefit's own record.
//
//   - Pods that name the same ResourceClaim share its device, even one with `shares: 1`. A ResourceClaimTemplate gives each pod its
//     own claim.
//   - If two requests of a container set one variable, such as `PCIDEVICE_*`, or one container path, the last wins. To get one list
//     of several devices, use one request with a `count`.
//   - A claim keeps its paths and variables, whatever becomes of its policy, until its last pod has gone or the node reboots.
//   - After a reboot, a claim's pod does not fail. It waits until the plugin has found its hardware again. A device with no file of
//     its own, such as a VF on a kernel driver, is found only while its policy still selects it.
//   - A request with `adminAccess` is refused, as is a claim from outside the policy's `namespaces`.
//
// With the feature gate `ResourceHealthStatus`, a pod with a claim of its own shows its devices' health in its status.
//
// # Pods without a claim
//
// A policy's condition `ExtendedResource` says whether a pod may request its resource by name:
//
//   - True, `Served`: Pods may request the resource, or claim the class.
//   - False, `FeatureGateOff`: Pods need a claim. The controller checks again every 5 minutes.
//   - False, `LeftOnNodes`: After a change to `api: DRA`, some Nodes still list the device plugin's resource, which hides DRA's in
//     Kubernetes 1.34. It goes some minutes after its last holder.
//   - False, `ForeignDeviceClass`: Somebody else's DeviceClass has that name. Delete it, or change `resourceName`.
//   - Unknown, `NoDeviceClass`: The controller has not written the class.
//
// If a resource's only policies are files on nodes, this works only for a name under `nodefit.io/`.
//
// # Leaving DRA
//
// A node stays with DRA, and says so in a note, for as long as a pod without a claim has the resource there: the kubelet would give
// that pod a second device. A node that has served DRA keeps its driver registered until it reboots, even with no policy, so that
// pods with claims can be deleted.
//
// # Policies in files
//
// A policy in a file on the node can have `api: DRA` too. It needs the companion and the controller, and the versions of Kubernetes
// are not checked for it.
//
// # Limits on CDI and DRA
//
//   - Shares of one resource on a node, under DRA: 10,240. Past that: the policy is refused. Hardware that comes later and does not
//     fit is left out, with a note.
//   - A `cdi` selector: 317 characters in `kind`, 256 `names`. Past that: the policy is refused.
//   - A vendor's CDI spec: 4 MiB. Past that: it is skipped, with a note.
//   - A node's name, under DRA: 188 characters. Past that: the node refuses policies with `api: DRA`.
//   - An attribute's value: 64 bytes. Past that: it becomes its first 47, `~`, and 16 hex digits of its SHA-256.
//   - A claim's wait for the companion, or for an earlier holder: 30 seconds. Past that: the pod gets an Event, and the kubelet
//     tries again a minute or more later.
package dra
