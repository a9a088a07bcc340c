// Package device chooses devices by policy: policies and a view of the machine go in, and resources come out.
// It reads the host only through that view, and knows nothing of the kubelet's API.
//
// These words recur in the fields of devices, files and their records:
//
//   - Whole is the hardware that a device takes besides its files, such as its USB device or PCI function.
//   - Lead is the hardware of the glob match that a device was made for.
//   - Common marks a file that a policy gives to several devices on purpose, so that no device has the file to itself.
//   - Pinned marks a file that follows its hardware for a holder, wherever the file's path leads later.
//   - FollowsMatches marks a device that stands for whatever hardware matches now, under `allocation: All` or `identity: Port`.
package device
