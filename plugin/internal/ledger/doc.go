// Package ledger keeps the plugin's books: which devices it has advertised, and who holds them.
//
// A holder is a pod that was given a device and has not ended. The kubelet says what was given, and the container runtime
// which pods have ended: see [Ledger.Update]. [Sync] then works out what that means for the devices and for running containers.
// Only [Look] reads the host. All else is a pure function of plain data.
//
// Each holder's record travels with its containers as a receipt. The reply to Allocate carries the receipt as an annotation, which the
// kubelet keeps in its checkpoint and puts on the container. A claim's receipt goes into a variable, since CDI has no annotations. So lost
// state needs no case of its own: what a container has is held. Receipts also let a device list go to the kubelet before the ledger is on
// disk. A claim is stored first, since the kubelet keeps no receipt for a claim.
//
// The kubelet gives a prepared claim to a further pod with no call, even if the scheduler has allocated it anew. So `dra` reads a
// claim again whenever the kubelet's checkpoint shows another pod for it.
//
// These words recur in the fields of holders and their records:
//
//   - Whole is the hardware that a device takes besides its files, such as its USB device or PCI function.
//   - Lead is the hardware of the glob match that a device was made for.
//   - Common marks a file that a policy gives to several devices on purpose, so that no device has the file to itself.
//   - Pinned marks a file that follows its hardware for a holder, wherever the file's path leads later.
//   - FollowsMatches marks a device that stands for whatever hardware matches now, under `allocation: All` or `identity: Port`.
//   - Resumed marks a holder whose pod had ended and runs again, and which waits while another holder has its hardware.
package ledger
