package podresources

import (
	"os"
	"path/filepath"
	"time"

	"github.com/nodefit/nodefit/internal/fswatch"
)

const (
	socketDir  = "pod-resources"
	socketName = "kubelet.sock"
)

// Kubelet says where a kubelet keeps its files.
type Kubelet struct {
	// RootDir is its --root-dir, which holds the pod-resources socket.
	RootDir string
}

func (k Kubelet) socket() string { return filepath.Join(k.RootDir, socketDir, socketName) }

// Started returns when the kubelet created its socket, or the zero time if there is no socket.
func (k Kubelet) Started() time.Time {
	info, err := os.Stat(k.socket())
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Socket returns what to watch in order to notice a start of the kubelet: its socket, which it creates anew at each start.
func (k Kubelet) Socket() fswatch.Dir {
	return fswatch.Dir{Path: filepath.Join(k.RootDir, socketDir), Names: []string{socketName}}
}
