package ledger

import (
	"fmt"

	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// A pod whose sandbox is being replaced looks just like one that has completed, so its hardware is free for a moment. The kubelet
// gives nobody its share meanwhile, but an edit may have put the hardware under another ID.

// resume lets the holders that have resumed have their hardware again. It says for each of the others what it waits for.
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

// rivalOf returns a holder that has some of the hardware of one that has resumed, and may not share it.
func (l Ledger) rivalOf(resumed *Holder) *Holder {
	for other, theirs := range l.holdings() {
		for i := range resumed.Devices {
			held := &resumed.Devices[i]
			weighed := held.Ref == theirs.Ref || held.Resource == theirs.Resource && held.Selection == theirs.Selection
			if !other.Resumed && !weighed && held.excludes(theirs) {
				return other
			}
		}
	}
	return nil
}

// excludes reports whether two holdings overlap in hardware that either has to itself.
func (h *Holding) excludes(other *Holding) bool {
	var isExclusive hardware.Index[bool]
	for _, u := range other.uses() {
		isExclusive.Add(u.Key, u.Exclusive)
	}
	for _, u := range h.uses() {
		for exclusive := range isExclusive.Overlapping(u.Key) {
			if exclusive || u.Exclusive {
				return true
			}
		}
	}
	return false
}
