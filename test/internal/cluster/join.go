package cluster

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/nodefit/nodefit/test/internal/sandbox"
)

// JoinFiles returns the configuration files, by their usual paths, with which another machine's containerd and kubelet join the cluster.
// name is for its Node. kubelet has top-level fields of KubeletConfiguration, which replace the harness's own. The machine needs systemd,
// which manages its cgroups, and a route to [sandbox.Address].
func (c *Cluster) JoinFiles(name, podSubnet string, kubelet map[string]any) (map[string][]byte, error) {
	path := filepath.Join(c.Dir(), name+".kubeconfig")
	if _, err := c.authority.WriteKubeconfig(path, "https://"+sandbox.Address, nodeSubject(name)); err != nil {
		return nil, err
	}
	credentials, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return nil, err
	}
	// Put the certificates into the kubeconfig itself, since the other machine lacks their files.
	if err := clientcmdapi.FlattenConfig(credentials); err != nil {
		return nil, err
	}
	kubeconfig, kubeconfigErr := clientcmd.Write(*credentials)
	settings := map[string]any{"cgroupDriver": "systemd", "cgroupsPerQOS": true}
	maps.Copy(settings, kubelet)
	config, configErr := kubeletConfig(settings)
	return map[string][]byte{
		"/etc/kubernetes/kubelet.conf": kubeconfig,
		"/var/lib/kubelet/config.yaml": config,
		"/etc/containerd/config.toml": fmt.Appendf(nil, containerdConfig+systemdCgroups,
			Busybox, // the image of pods' sandboxes
			false,   // device_ownership_from_security_context
			"/opt/cni/bin", "/etc/cni/net.d"),
		"/etc/cni/net.d/pods.conflist": fmt.Appendf(nil, podNetwork, podSubnet),
	}, errors.Join(kubeconfigErr, configErr)
}
