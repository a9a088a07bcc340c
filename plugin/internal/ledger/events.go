package ledger

import "maps"

// recordEvents updates [Holder.Events] for the holders of devices with udev: true. An event is the list of udev's properties for one device
// file. The holder needs a copy because udev forgets a device that is unplugged, and its containers must then get a "remove" event.
// Each delivery lists the files that one holder should have now.
func recordEvents(in Input, deliveries []Delivery) {
	for _, delivery := range deliveries {
		h := delivery.Holder
		if !h.HasUdev() {
			continue
		}
		containers := in.Plugin.containersMadeFor(h, in.Runtime)
		events := map[string][]string{} // by device number, as in c188:0
		// Keep all earlier events until a container is seen: a device may go before the plugin has heard of the container's start.
		if !anyIsUp(containers) {
			maps.Copy(events, h.Events)
		}
		// Keep the events of the files that the containers started with.
		for _, c := range containers {
			for _, d := range c.Devices {
				if event := h.Events[d.Number.Name()]; event != nil {
					events[d.Number.Name()] = event
				}
			}
		}
		// Add the events of the files that the holder has now.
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
