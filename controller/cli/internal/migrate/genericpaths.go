package migrate

import (
	"cmp"
	"path"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
)

// convertPaths converts the paths of one group in generic-device-plugin's config. The device files become one entry for a policy's
// spec.devices, and the paths of type Mount become mounts. It returns neither if the group cannot be converted. at is the list's place in
// the user's file, for the notes.
func (m *genericImport) convertPaths(at location, members []genericPath) (_ []policy.Entry, mounts []policy.Mount) {
	var entry policy.Entry
	for i := range members {
		p := &members[i]
		pathAt := at.in("[%d]", i)
		p.Path, p.MountPath = strings.TrimSpace(p.Path), strings.TrimSpace(p.MountPath)
		switch {
		case p.Type == "" || p.Type == "Device":
			entry.Paths = append(entry.Paths, m.deviceFile(pathAt, p))
		case p.Type != "Mount":
			m.refuse(pathAt.in(".type"), "must be Device or Mount, not %.64q", p.Type)
			return nil, nil
		case p.Optional:
			m.noteLoss(pathAt, "is left out: a mount cannot be optional")
			continue
		case policy.IsGlob(p.Path):
			m.noteLoss(pathAt, "its group is left out: a mount cannot be a glob")
			return nil, nil
		default:
			mounts = append(mounts, m.mount(pathAt, p))
		}
		if !isAllowedByDefault(p.Path) {
			m.noteDifference(pathAt.in(".path"), "%s is served only if the chart's plugin.allowPaths covers it", p.Path)
		}
	}
	if len(entry.Paths)+len(mounts) == 0 {
		return nil, nil
	}
	if len(entry.Paths) == 0 { // A group of only mounts becomes a device with no hardware.
		entry.Virtual = &policy.Virtual{}
	}
	m.notePairing(at, members)
	return []policy.Entry{entry}, mounts
}

func (m *genericImport) deviceFile(at location, p *genericPath) policy.Path {
	if p.ReadOnly {
		m.noteDifference(at.in(".readOnly"), "is ignored, as the plugin ignores it for a device file: use permissions")
	}
	return policy.Path{Path: p.Path, ContainerPath: p.MountPath, Permissions: cmp.Or(p.Permissions, "rwm"), Optional: p.Optional}
}

func (m *genericImport) mount(at location, p *genericPath) policy.Mount {
	if p.Permissions != "" {
		m.noteDifference(at.in(".permissions"), "is ignored, as the plugin ignores it for a mount: use readOnly")
	}
	mount := policy.Mount{HostPath: p.Path, ContainerPath: p.MountPath, ReadOnly: p.ReadOnly}
	if strings.HasSuffix(p.MountPath, "/") { // generic-device-plugin takes such a path for a directory to mount into.
		mount.ContainerPath += path.Base(p.Path)
	}
	return mount
}

func isAllowedByDefault(hostPath string) bool {
	for _, dir := range policy.DefaultAllowPaths() {
		if strings.HasPrefix(hostPath+"/", dir+"/") {
			return true
		}
	}
	return false
}

// notePairing notes where the number of devices may differ after the import. generic-device-plugin pairs the matches of a group's paths
// by position, and a path's Limit says in how many devices each match may be. nodefit gives a plain path to every device, and each match
// of a glob to one device. So /dev/video* (two matches) with /dev/kfd was one device, and is now two.
func (m *genericImport) notePairing(at location, members []genericPath) {
	if len(members) == 1 {
		if members[0].Limit > 1 {
			m.noteDifference(at.in("[0].limit"), "is ignored: it has no effect in a group of one path")
		}
		return
	}
	globs, hasRequiredGlob := 0, false
	for _, p := range members {
		if policy.IsGlob(p.Path) {
			globs++
			hasRequiredGlob = hasRequiredGlob || !p.Optional
		}
	}
	for i, p := range members {
		pathAt := at.in("[%d]", i)
		isGlob := policy.IsGlob(p.Path)
		if !hasRequiredGlob { // The whole group becomes one device.
			if isGlob {
				m.noteDifference(pathAt, "its group is now one device, with every match of this glob")
			}
			continue
		}
		switch {
		case !isGlob:
			m.noteDifference(pathAt, "no longer limits its group to %d: there is a device for each match of the glob", max(p.Limit, 1))
		case p.Limit > 1 && globs > 1:
			m.noteDifference(pathAt.in(".limit"),
				"a glob's match now goes to one device only, so there may be fewer; a plain path goes to all")
		case p.Optional:
			m.noteDifference(pathAt, "its matches no longer limit the number of devices")
		}
	}
}
