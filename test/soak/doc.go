// Package soak runs nodefit on a real cluster while everything around it changes and crashes. Its tests do that; the
// rest is the part that runs in the pods.
//
// Pods come and go, some by force, and some share a named claim. USB sticks are plugged, pulled and swapped, and rules, a NodeAgent
// and the policies of held sticks are edited. Meanwhile the kubelet, containerd, the API server and nodefit's three programs are
// killed, and the state directory is filled and corrupted. The kubelet's device checkpoint is lost, both alone and together with
// all that is in the state directory and `/var/run/cdi`. The seed fixes the faults and their order, though not the cluster's
// timing.
//
// As in the kernel, a stick gets the lowest free device number, so numbers pass from stick to stick. Every 50 ms, each container
// checks its device file, and asks its cgroup about every number. It uses `access(2)`, so it opens no device.
//
//   - At each container start, the soak fails if the container lacks the stick that the kubelet or the scheduler gave it, or has one that
//     another running container has, unless both were given it as shared or through one claim.
//   - While a container runs, the soak fails if the container has a number that its stick has not had since the container was made. It
//     also fails if the container has yet to follow a change of its stick that is 20 s old, while the plugin and containerd have been up
//     that long.
//   - Each second, it fails if one of nodefit's programs has panicked or run out of memory.
//   - Every five minutes, and at the end, it fails if six minutes after the sticks stop being shared, the cluster's objects, the
//     plugin's files or a container's devices differ from what the config and the hardware call for, a holder whose stick is
//     plugged in does not run, or a pod is still gated.
//   - At the end, it fails if a stick cannot serve a new pod and change its number under it, or a program has gained over 10
//     goroutines, 5 descriptors, or half its memory plus 4 MiB. No program is killed in the last third of the run, so that leaks
//     can show.
//
// The soak counts one wrong start without failing: the kubelet has given one ID to two pods, which no plugin can
// prevent. It expects no more of a kubelet than its records allow. A kubelet that has lost its checkpoint starts containers with no
// device until their resource is registered again, and never corrects the Node's count of a resource that is not registered. A kubelet that
// could not prepare a claim for one pod tries to unprepare it when that pod ends, even if another pod has it. The plugin refuses, so the
// first pod may stay Terminating for as long as the other lasts.
package soak
