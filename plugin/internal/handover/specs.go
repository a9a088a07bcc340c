package handover

import (
	"io/fs"
	"maps"
	"slices"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// The kubelet stores the names of CDI devices and replays them, even after an upgrade of the plugin, so their form can never change. Each
// name belongs to one holder, so a name that is replayed too late finds nothing, rather than another holder's device.
const (
	deviceKind = policy.Domain + "/device"
	claimKind  = policy.Domain + "/claim"
)

// CDIName returns the qualified name of a holder's CDI device.
func CDIName(h *ledger.Holder) string {
	if h.Claim != nil {
		return claimKind + "=" + localName(h)
	}
	return deviceKind + "=" + localName(h)
}

// localName returns the part of a holder's CDI name after the "=". A token is the unique ID that the plugin gives each holder.
func localName(h *ledger.Holder) string {
	if h.Claim != nil {
		return h.Claim.UID + "-" + h.Claim.Request
	}
	return h.Token
}

// specsOf returns the specs of some holders, by the names of their files. A delivery is a holder with the files that it should have now.
// A holder whose containers do not get their files through CDI has no spec.
func (w *Writer) specsOf(deliveries []ledger.Delivery) specSet {
	all := specSet{}
	for i := range deliveries {
		d := &deliveries[i]
		h := d.Holder
		switch {
		case h.Claim != nil:
			all.add(claimPrefix+h.Claim.UID, claimKind, localName(h), w.claimEdits(d))
		case h.CDI && h.Token != "":
			all.add(devicePrefix+h.Token, deviceKind, localName(h), w.nodeEdits(h, d.NodesAtStart()))
		case h.CDI: // A holder from version 0.2.0 has no token.
			w.addDeviceForEachFile(all, d)
		}
	}
	return all
}

// specSet maps a file's name to its spec.
type specSet map[string]*specs.Spec

// add puts a CDI device in a file. A runtime rejects the whole file if a name is repeated, or if a device has no edits. So add skips a
// repeated name, and sets a variable as the edit of a device that has neither files nor mounts.
func (s specSet) add(file, kind, name string, edits specs.ContainerEdits) {
	if s[file] == nil {
		s[file] = &specs.Spec{Version: specVersion, Kind: kind}
	}
	spec := s[file]
	if slices.ContainsFunc(spec.Devices, func(d specs.Device) bool { return d.Name == name }) {
		return
	}
	if len(edits.DeviceNodes)+len(edits.Mounts) == 0 {
		edits.Env = append(edits.Env, "NODEFIT_STARTED_WITHOUT_FILES=true")
	}
	spec.Devices = append(spec.Devices, specs.Device{Name: name, ContainerEdits: edits})
}

// addDeviceForEachFile serves a holder from version 0.2.0, whose reply has a CDI name for each file.
func (w *Writer) addDeviceForEachFile(all specSet, d *ledger.Delivery) {
	h := d.Holder
	for _, held := range h.Devices {
		for _, name := range held.FileNames() {
			var oneFile ledger.Delivery
			for _, file := range d.Files {
				if file.Device == held.Ref && file.RecordName() == name {
					oneFile.Files = append(oneFile.Files, file)
				}
			}
			// This must be the name that 0.2.0 gave. All of the holder's devices are of one resource, which names the spec's file.
			cdiName := deviceid.Label(held.ID + "\n" + name + "\n" + held.Resource)
			all.add(devicePrefix+deviceid.Label(h.Devices[0].Resource), deviceKind, cdiName, w.nodeEdits(h, oneFile.NodesAtStart()))
		}
	}
}

// nodeEdits returns the CDI edits that make some device files appear in a container.
//
// The edits give no device numbers, so the runtime looks each file up at each start, through a path that stops resolving when the hardware
// goes. They give no owner, so the file belongs to the container's user. Mode 0666 serves a process that changes its user.
func (w *Writer) nodeEdits(h *ledger.Holder, nodes []device.Node) (edits specs.ContainerEdits) {
	for _, node := range nodes {
		editPath := node.ContainerPath
		// In a user namespace the runtime cannot make a device file. It bind-mounts the host's file at the edit's Path instead, and the
		// container's user may not be allowed to open that. So such a container gets two edits:
		//   - A mount puts a device file of the plugin's own, which anybody may open, at the container's path.
		//   - The usual edit only gets the device allowed in the cgroup. Its Path must exist on the host, and appears in the container too.
		if w.needsOwnNode(h, node) {
			edits.Mounts = append(edits.Mounts, &specs.Mount{
				HostPath: w.nodePath(node.Number()), ContainerPath: editPath, Type: "bind", Options: []string{"bind"},
			})
			editPath = node.Path
			// udev's link, such as /dev/char/188:0, keeps clear of the paths that the container's files have.
			if link := node.Number().Link(); w.Root.Exists(link) {
				editPath = link
			}
		}
		edits.DeviceNodes = append(edits.DeviceNodes, &specs.DeviceNode{
			Path: editPath, HostPath: node.Target, Permissions: node.Permissions, FileMode: new(fs.FileMode(0o666)),
		})
	}
	return edits
}

// needsOwnNode reports whether a container must get a device file that the plugin has made. w.MakeNode is nil under --live=false.
func (w *Writer) needsOwnNode(h *ledger.Holder, node device.Node) bool {
	return w.MakeNode != nil && h.HasUserNamespace() && node.IsDevice()
}

// claimEdits returns all that a container gets for one request of a claim: device files, variables and mounts.
func (w *Writer) claimEdits(d *ledger.Delivery) specs.ContainerEdits {
	h := d.Holder
	edits := w.nodeEdits(h, d.NodesAtStart())
	// The kubelet gives a named claim to new pods without asking, though the scheduler may have allocated it anew. A running plugin
	// withdraws the spec until it has checked that. A crashed plugin cannot, so the spec must stop working by itself.
	if h.Claim.IsNamed() {
		edits.DeviceNodes = w.tieToProcess(edits.DeviceNodes)
	}
	for _, name := range slices.Sorted(maps.Keys(h.Claim.Env)) {
		edits.Env = append(edits.Env, name+"="+h.Claim.Env[name])
	}
	if h.Token != "" { // The receipt is a copy of the holder's record, from which a lost ledger is rebuilt.
		edits.Env = append(edits.Env, h.Variable()+"="+h.Receipt())
	}
	for _, m := range slices.Concat(h.Claim.Mounts, w.Mounts(h)) { // the policy's mounts, and the plugin's own
		access := "rw"
		if m.ReadOnly {
			access = "ro"
		}
		edits.Mounts = append(edits.Mounts, &specs.Mount{
			HostPath: m.HostPath, ContainerPath: m.ContainerPath, Type: "bind", Options: []string{"rbind", "rprivate", access},
		})
	}
	return edits
}
