// Package state is the plugin's state directory: what it must remember across restarts. nodefit-setup keeps its record
// in such a directory too.
//
// The plugin's has:
//
//   - `policies.json`: the last good policies, served after a reboot with no API server.
//   - `restrictions.json`: the `namespaces` of all the cluster's policies, whichever nodes they select.
//   - `ledger.json`: the IDs that were issued with their hardware, the devices that have gone but stay listed, the holders, and the
//     disks that they last wrote. While a claim is being prepared, its next version is in `.ledger.json.log`.
//   - `cordons.json`: the hardware that is out of service.
//   - `claims/`, `udev/`: the files of attributes and of udev's database that containers mount.
//   - `nodes/`: device files that any user may open, for runtimes that copy a file's mode.
//   - `features/`: each source's last features.
//   - `links/<resource>/<ID>/<slot>`: a symlink for each device file whose name can change.
//   - `plugin.sock`: the plugin's API, defined in `proto/`; root only.
//
// The JSON files carry a format version and are replaced by rename. A corrupt one is set aside as `<name>.corrupt`. One from a
// later release stops the plugin, and is left as it is. `upgrade` converts an earlier release's files once, at load. If the
// directory is emptied, the running plugin fills it again at once. If it or `/var/run/cdi` is removed, the containers that mount it
// exit, and their successors mount the new one. While one cannot be written, the devices that need it are unhealthy.
package state
