package lease

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

// sighting is the Lease as a replica last saw it. The zero value is a Lease that has never been there.
type sighting struct {
	lease coordinationv1.Lease
	// since is when the holder last showed signs of life, by this replica's clock. The times in the Lease are by the holder's
	// clock, which may differ.
	since time.Time
}

func (s *sighting) holder() string { return ptr.Deref(s.lease.Spec.HolderIdentity, "") }

// note records a version of the Lease. A new holder or a new renewal time is a sign of life, and restarts the wait.
func (s *sighting) note(lease *coordinationv1.Lease) {
	before := s.lease.Spec
	if !ptr.Equal(before.HolderIdentity, lease.Spec.HolderIdentity) || !before.RenewTime.Equal(lease.Spec.RenewTime) {
		s.since = time.Now()
	}
	s.lease = *lease
}

// noteMissing records that somebody has deleted the Lease. It keeps the holder and restarts the wait, because the holder leads until it
// notices, and may have renewed just before the deletion.
func (s *sighting) noteMissing() {
	if !s.isMissing() {
		s.lease = coordinationv1.Lease{Spec: s.lease.Spec}
		s.since = time.Now()
	}
}

// isMissing reports whether the Lease is not in the API server. Every stored object has a resource version, and noteMissing drops it.
func (s *sighting) isMissing() bool { return s.lease.ResourceVersion == "" }

// isFree reports whether the lease has been given up by its holder, or has run out.
func (s *sighting) isFree() bool {
	duration := time.Duration(ptr.Deref(s.lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return s.holder() == "" || time.Since(s.since) >= duration
}
