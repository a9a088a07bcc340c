// Package topology computes a node's NodeResourceTopology. It does no I/O.
//
// # What is counted
//
//   - `cpu`. Capacity: the zone's logical CPUs. Allocatable: those that the kubelet can assign exclusively. Available: allocatable,
//     less those assigned.
//   - `memory`, `hugepages-*`. Capacity: `MemTotal`; the pool's size. Allocatable: what the memory manager can assign. Available:
//     allocatable, less what is assigned.
//   - Any plugin's devices. Capacity: healthy or held. Allocatable: healthy. Available: healthy and not held.
//
// # Zones
//
//   - A device on several zones counts in each, and is subtracted from each while it is held. One with no NUMA node is left out.
//   - Memory that spans zones is subtracted from the lowest-numbered zone first, since the kubelet does not report the split.
//   - Every zone lists `cpu`, `memory` and each size of huge page that any zone has, if only as 0. The scheduler also scores a zone
//     that has no CPUs, which can lower the node's score.
//   - Where the kernel's IDs have gaps, such as 0 and 8, the zones are still `node-0` and `node-1`. A zone whose number differs
//     from the kernel's ID has that ID in its attribute `kernelNUMANodeID`.
//   - A kernel built without NUMA gets no object.
//   - The fingerprint covers every pod that the kubelet lists. Up to Kubernetes 1.33 that includes finished pods.
//
// `topology.excludeList` leaves resources out, as in `{"*": [hugepages-1Gi], worker-1: [example.com/gpu]}`. If no zone lists a
// device resource, the scheduler assumes that it fits in any zone. If no zone lists `cpu` or `memory`, it assumes that they fit in
// none.
//
// # When it is updated
//
// The companion gets the topology's amounts from the kubelet's pod-resources API. The plugin tells it when to ask, and it asks at
// most four times a second.
//
//   - An allocation, or a restart of the kubelet: at once, from the kubelet's files.
//   - A release, which changes no file: by queries after the runtime has ended a pod, with pauses that double.
//   - A pod that holds nothing, for the fingerprint: every `--pod-resources-interval` (1 minute).
//   - The NUMA layout: on the kernel's CPU and memory events; a resized pool of huge pages, at the plugin's periodic scan.
//
// With `kubelet.watchState=false`, CPU and memory allocations appear only at the next query.
//
// The object is written only when it changes, and stays as it is while the kubelet or the plugin is down. A kubelet that has just
// restarted lists too few pods, so the companion ignores its answers until they include a pod of the companion's namespace, and for
// up to 10 s more. With no pod-resources socket, devices are still served, and no topology is written. Readiness does not depend on
// the topology. The Node owns the object, and the controller deletes the object of a Node that is gone, whoever wrote it.
//
// # The topology manager's settings
//
// The first source that is set is used. It is read when the companion or the kubelet starts.
//
//   - `topology.policy`, `topology.scope` (the companion's `--topology-manager-policy`, `--topology-manager-scope`): the values
//     themselves.
//   - `kubelet.configz`, `kubelet.port` (the companion's `--kubelet-configz`): the kubelet's `/configz`.
//   - `kubelet.configFile`, `kubelet.configDir` (the companion's `--kubelet-config`, `--kubelet-config-dir`): the file, then the
//     directory's `*.conf` in order.
//   - With none of those: the running kubelet's flags, and the files that they name. Where the kubelet is not a process of its own,
//     `config.yaml` in `kubelet.rootDir`. This needs `kubelet.watchState`.
//
// A `configFile` is mounted by itself, so it must exist on every node, and the pod sees a replacement only after it restarts.
// `/configz` is always asked with verified TLS, so the cluster's authority must have signed the kubelet's certificate
// (`serverTLSBootstrap`). The chart grants `nodes/configz`, which needs the kubelet's `KubeletFineGrainedAuthz`, and never
// `nodes/proxy`.
//
// If the source cannot be read, the companion logs why and retries at least once a minute. It keeps the settings that it last read.
// If it has read none since it started, it publishes the zones with no policy, and `nodefit_kubelet_settings_known` is 0. The
// scheduler then does not filter that node by topology; the kubelet still enforces its policy at admission.
package topology
