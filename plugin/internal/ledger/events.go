package ledger

import "maps"

// recordEvents keeps udev's events for the files that holders have, and for the files that their containers started with. Until a container
// is seen, it keeps all earlier events too: a device may go before the plugin has heard of the container's start.
func recordEvents(in Input, deliveries []Delivery) {
	for _, delivery := range deliveries {
		h := delivery.Holder
		if !h.HasUdev() {
			continue
		}
		runs := in.Plugin.runsOf(h, in.Runtime)
		events := map[string][]string{} // by the name of the device number
		if !isUp(runs) {
			maps.Copy(events, h.Events)
		}
		for _, r := range runs {
			for _, d := range r.Devices {
				if event := h.Events[d.Number.Name()]; event != nil {
					events[d.Number.Name()] = event
				}
			}
		}
		for _, file := range delivery.Files {
			for _, node := range file.Nodes() {
				if node.Udev != nil {
					events[node.Number().Name()] = node.Udev.Properties
				}
			}
		}
		h.Events = nil
		if len(events) > 0 {
			h.Events = events
		}
	}
}
