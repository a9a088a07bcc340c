// Package live keeps the devices of running containers right: their files, their cgroup's rules and their udev events.
//
// A holder is a pod that was given a device. For each of its containers, the caller sets a [Target], which says what the container
// should have, and a goroutine writes the difference. It records what it has given in an extended attribute of the container's
// cgroup, which needs no disk and ends with the container.
//
// Under cgroup v2 every attached program must allow an open, so a denial is one more
// program, and a grant is a prefix to each program that refuses. A grant lasts only as long as the host's file, which is checked by
// its inode, so a denial waits for no sync.
//
// # The plugin's capabilities
//
//   - `SYS_PTRACE`, `SYS_CHROOT`, for entering a container's mount namespace, and reaching the host's cgroups.
//   - `SYS_ADMIN`, for a cgroup's device rules, and mounting a file into a user namespace.
//   - `MKNOD`, for making device files.
//   - `NET_ADMIN`, for sending udev events in a pod's network namespace.
//   - `SETUID`, `SETGID`, for doing those as the root of a pod's user namespace.
//   - `SYSLOG`, for reading a cgroup's device program back, where `net.core.bpf_jit_harden` is 2.
//
// # What the plugin does to a container
//
// The plugin does not trust a container:
//
//   - It changes only the containers of holders. Rules go to the cgroup that the runtime names. For files and events it holds a
//     descriptor of a process that it has found in that cgroup, so a reused PID leads nowhere. A udev event reaches every container
//     of the pod.
//   - It crosses no mount in a container, and follows no link in `/dev` or out of the container. It leaves alone a privileged
//     container, and the files of one that mounts the host's `/dev`.
//   - It grants only a holder's own hardware, and denies only what it or its reply has granted. It records that on the container's
//     cgroup first, where a tenant cannot write. It removes nobody else's rule, and tells systemd, so that a reload undoes none of
//     its own.
//   - A container whose files do not answer delays no other container, and no denial. One that may mount FUSE over its own root can
//     keep the plugin's process from ending.
//
// The kernel checks a rule when a file is opened. A descriptor of hardware that was unplugged is dead, but one of hardware that is
// still there cannot be taken back. So hardware that a holder may have open goes to nobody else until that holder has ended.
package live
