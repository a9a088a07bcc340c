package deviceplugin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

const (
	// reportDelay is how long after an allocation the main loop is told of it, so that its work does not compete with the pod's admission.
	reportDelay = 100 * time.Millisecond
	// exitWait is how long an allocation waits for a container that has its share to exit. The kubelet admits no other pod meanwhile.
	exitWait = 10 * time.Second
)

// allocate makes a holder of some shares of s's resource, and writes the holder's files, such as its CDI spec. The Delivery has the
// container's device files, and the Grant has what it gets besides, such as mounts and variables.
//
// The holder counts at once, although the kubelet has yet to record it. Its files are written before a sync can know of it, so that
// allocate and a sync never write them at the same time.
func (m *Manager) allocate(s *server, shares []string) (ledger.Delivery, device.Grant, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, resource := time.Now(), m.resource(s.name)
	delivery, grant, err := ledger.Allocate(resource, shares, now)
	if err != nil {
		return delivery, grant, err
	}
	if err := m.options.Writer.Deliver(delivery); err != nil {
		return delivery, grant, err
	}
	m.allocated = append(m.allocated, *delivery.Holder)
	s.status.Allocations++
	if now.After(m.reportDue) { // Otherwise a pending timer covers this allocation too.
		m.reportDue = now.Add(reportDelay)
		time.AfterFunc(reportDelay, m.changed.Fire)
	}
	return delivery, grant, nil
}

// TakeAllocated returns the holders that have been made since the last call.
func (m *Manager) TakeAllocated() []ledger.Holder {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken := m.allocated
	m.allocated = nil
	return taken
}

// IsNew reports whether [Manager.TakeAllocated] has yet to return the holder with this token, which is a holder's unique ID.
func (m *Manager) IsNew(token string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.allocated, func(h ledger.Holder) bool { return h.Token == token })
}

// awaitExit waits until no running container has any of the shares, and returns an error if a container still does after exitWait. When a
// pod is force-deleted, the kubelet frees its devices at once, and only then stops its containers.
func (m *Manager) awaitExit(ctx context.Context, resource string, shares []string) error {
	var timeout <-chan time.Time
	for {
		_, changed := m.desired.Get() // changed is closed when a sync brings new resources, with what runs now.
		id, holder := runningHolder(m.resource(resource), shares)
		if holder == "" {
			return nil
		}
		if timeout == nil { // This is the first round. The container may have exited already, so have the runtime asked again.
			timeout = time.After(exitWait)
			m.options.AskRuntime()
		}
		select {
		case <-changed:
		case <-timeout:
			return fmt.Errorf("device %s is still in use by %s", id, holder)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// runningHolder finds the first of the shares that a running container has. It returns the ID of that share's device and the holder's name,
// or two empty strings.
func runningHolder(r *device.Resource, shares []string) (id, holder string) {
	for _, share := range shares {
		id, n := deviceid.Split(share)
		if d := r.Find(id); d != nil && d.Running[n] != "" {
			return id, d.Running[n]
		}
	}
	return "", ""
}
