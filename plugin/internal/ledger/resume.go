package ledger

import (
	"fmt"

	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// A pod whose sandbox is being replaced looks just like a pod that has completed, so its hardware is free for a moment. The kubelet gives
// the pod's share to nobody meanwhile. But an edit may have put the hardware under another ID, which another pod can get.
// So a holder whose pod runs again is marked Resumed, and has no hardware until it is clear that nobody else has that hardware.

// resume gives resumed holders their hardware back, unless another holder has it now. It returns why each of the rest must wait.
func (l Ledger) resume() map[*Holder]string {
	waiting := map[*Holder]string{}
	for i := range l.Holders {
		h := &l.Holders[i]
		if !h.Resumed {
			continue
		}
		if rival := l.rivalOf(h); rival != nil {
			waiting[h] = fmt.Sprintf("was given to %s while %s was stopped", rival, h)
		} else {
			h.Resumed = false
		}
	}
	return waiting
}

// rivalOf returns a holder that has some of a resumed holder's hardware and cannot share it, or nil. No holder that is still marked Resumed
// is a rival, since it has no hardware yet. That rules out the resumed holder itself too.
func (l Ledger) rivalOf(resumed *Holder) *Holder {
	for other, theirs := range l.holdings() { // This yields each held device, theirs, with its holder.
		for i := range resumed.Devices {
			held := &resumed.Devices[i]
			// Shares of one device, and devices from the same version of a policy, overlap only on purpose.
			mayOverlap := held.Ref == theirs.Ref ||
				held.Resource == theirs.Resource && held.Selection == theirs.Selection // A Selection is a hash of the policy's entries.
			if !other.Resumed && !mayOverlap && held.excludes(theirs) {
				return other
			}
		}
	}
	return nil
}

// excludes reports whether two held devices have hardware in common that at least one of them needs for itself alone.
func (h *Holding) excludes(other *Holding) bool {
	var otherHardware hardware.Index[bool] // The value is true for hardware that other has to itself.
	for _, u := range other.uses() {
		otherHardware.Add(u.Key, u.Exclusive)
	}
	for _, u := range h.uses() {
		for exclusive := range otherHardware.Overlapping(u.Key) {
			if exclusive || u.Exclusive {
				return true
			}
		}
	}
	return false
}
