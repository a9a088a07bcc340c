package live

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/cgroup"
)

// record lists what the plugin may have given a running container beside what the runtime gave. It is stored as JSON in an extended
// attribute of the container's cgroup, the note, so a restarted plugin knows what to take away again. An entry is saved before the change
// that it stands for, and dropped after that change has been undone.
type record struct {
	// Rules is the access that the plugin has given, and so may take away.
	Rules cgroup.Rules `json:"rules,omitempty"`
	// Displaced lists the rules that others have added to a cgroup v1. systemd is about to wipe them, and the plugin must put them back.
	Displaced cgroup.Rules `json:"displaced,omitempty"`
	// Paths lists the device files and symlinks that the plugin has made in the container.
	Paths []string `json:"paths,omitempty"`
	// Announced lists the devices that the container may know of from udev.
	Announced []announcement `json:"announced,omitempty"`
	// Lost lists the numbers that the container started with, and has lost at some time since. If such a device returns,
	// it needs udev's "add" event.
	Lost []host.Number `json:"lost,omitempty"`

	group *cgroup.Group
	// saved is the note as it was last read or written.
	saved []byte
}

func loadRecord(group *cgroup.Group) (*record, error) {
	note, err := group.Note()
	if err != nil {
		return nil, fmt.Errorf("read what the container was given: %w", err)
	}
	if len(note) == 0 {
		note = []byte("{}")
	}
	r := &record{Rules: cgroup.Rules{}, Displaced: cgroup.Rules{}, group: group, saved: note}
	if err := json.Unmarshal(note, r); err != nil {
		return nil, fmt.Errorf("read what the container was given: %w", err)
	}
	return r, nil
}

// save writes the record if it has changed.
func (r *record) save() error {
	note, err := json.Marshal(r)
	if err != nil || bytes.Equal(note, r.saved) {
		return err
	}
	if err := r.group.SetNote(note); err != nil {
		return fmt.Errorf("record what the container is given: %w", err)
	}
	r.saved = note
	return nil
}
