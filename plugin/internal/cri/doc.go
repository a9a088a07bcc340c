// Package cri asks the container runtime which pods and containers there are, and which devices each container was made with.
//
// The plugin follows the runtime's events if every client receives every event, as in containerd 2. Elsewhere it asks again when the
// host's mounts change.
package cri
