package cluster

import (
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/sandbox"
)

const etcdURL = "http://127.0.0.1:2379"

// configure writes the credentials and configuration files, and sets each component's flags.
func (c *Cluster) configure(opts Options) error {
	path := func(name string) string { return filepath.Join(c.Dir(), name) }
	authority, err := testenv.NewAuthority(c.Dir(), net.ParseIP(sandbox.Address), net.IPv4(127, 0, 0, 1))
	if err != nil {
		return err
	}
	c.authority = authority
	// The test reaches the API server through a forwarded port. Programs inside the sandbox use the sandbox's address.
	c.Config, err = authority.WriteKubeconfig(c.Kubeconfig, "https://"+c.box.Forward, testenv.Admin())
	if err != nil {
		return err
	}
	c.Config.WarningHandlerWithContext = rest.NoWarnings{}
	for file, subject := range map[string]pkix.Name{
		c.NodeKubeconfig():         testenv.Admin(), // for the programs inside the sandbox, other than the kubelet
		path("kubelet.kubeconfig"): nodeSubject(NodeName),
	} {
		if _, err := authority.WriteKubeconfig(file, "https://"+sandbox.Address, subject); err != nil {
			return err
		}
	}
	kubelet, err := kubeletConfig(opts.Kubelet)
	if err != nil {
		return err
	}
	c.flags = map[Component][]string{
		Etcd: testenv.EtcdFlags(c.Dir()),
		APIServer: append(authority.APIServerFlags(),
			"--etcd-servers="+etcdURL, "--secure-port=443", "--advertise-address="+sandbox.Address,
			// The Service kubernetes gets the first address of this range, which is the sandbox's own. So pods need no kube-proxy.
			"--service-cluster-ip-range="+sandbox.Address+"/24", "--enable-aggregator-routing",
			"--kubelet-preferred-address-types=InternalIP"),
		ControllerManager: {
			"--kubeconfig=" + c.NodeKubeconfig(), "--leader-elect=false", "--secure-port=0",
			"--root-ca-file=" + authority.CertFile, "--service-account-private-key-file=" + authority.KeyFile,
			"--flex-volume-plugin-dir=/var/lib/volume-plugins", "--kube-api-qps=200", "--kube-api-burst=400",
			"--node-monitor-period=1s",
		},
		Scheduler:  {"--kubeconfig=" + c.NodeKubeconfig(), "--leader-elect=false", "--secure-port=0"},
		Containerd: {"--config=" + path("containerd.toml")},
		Kubelet: {
			"--config=" + path("kubelet.json"), "--kubeconfig=" + path("kubelet.kubeconfig"),
			"--node-ip=" + sandbox.Address, "--v=2",
		},
	}
	for _, gate := range opts.FeatureGates {
		for _, component := range []Component{APIServer, ControllerManager, Scheduler, Kubelet} {
			c.flags[component] = append(c.flags[component], "--feature-gates="+gate+"=true")
		}
	}
	return errors.Join(
		os.WriteFile(path("kubelet.json"), kubelet, 0o644),
		os.WriteFile(path("containerd.toml"),
			fmt.Appendf(nil, containerdConfig, Busybox, opts.PodsOwnDevices, path("bin/cni"), path("cni")), 0o644),
		os.Mkdir(path("cni"), 0o755),
		os.WriteFile(path("cni/pods.conflist"), fmt.Appendf(nil, podNetwork, "10.244.0.0/24"), 0o644),
	)
}

func nodeSubject(name string) pkix.Name {
	return pkix.Name{CommonName: "system:node:" + name, Organization: []string{"system:nodes"}}
}

// kubeletConfig returns a KubeletConfiguration as JSON. The top-level fields in extra replace the ones here.
func kubeletConfig(extra map[string]any) ([]byte, error) {
	type object = map[string]any
	config := object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1",
		"kind":       "KubeletConfiguration",
		// Anonymous access is safe: the kubelet's ports exist only in the sandbox's network.
		"authentication": object{"anonymous": object{"enabled": true}, "webhook": object{"enabled": false}},
		"authorization":  object{"mode": "AlwaysAllow"},
		"readOnlyPort":   10255,

		// Take the machine as it is: its swap, full disks and cgroup version, and no iptables.
		"cgroupDriver":                "cgroupfs",
		"cgroupsPerQOS":               false,
		"enforceNodeAllocatable":      []string{},
		"evictionHard":                object{"memory.available": "1Mi"},
		"failCgroupV1":                false,
		"failSwapOn":                  false,
		"imageGCHighThresholdPercent": 100,
		"makeIPTablesUtilChains":      false,
		"oomScoreAdj":                 0,
		"resolvConf":                  "",
		"volumePluginDir":             "/var/lib/volume-plugins",

		// Update the status often: a change of devices reaches the Node only at the next update, every 10 s by default.
		"nodeStatusUpdateFrequency": "1s",
		"nodeStatusReportFrequency": "5m",
	}
	maps.Copy(config, extra)
	return json.MarshalIndent(config, "", "  ")
}

// containerdConfig is in the form that both containerd 1.7 and 2 read, and leaves CDI at each version's default. Its parameters are the
// image of pods' pause containers, whether a container's user owns its device files, and CNI's directories for programs and for config.
//
// Snapshotters are disabled because they would probe the machine, and load kernel modules. The timeout is raised because on a busy machine,
// a shim can take longer than the default 2 s to tell its container's state.
const containerdConfig = `version = 2
disabled_plugins = [
  "io.containerd.internal.v1.opt",
  "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.erofs",
  "io.containerd.snapshotter.v1.zfs",
]
[timeouts]
"io.containerd.timeout.task.state" = "1m"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
device_ownership_from_security_context = %t
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = %q
conf_dir = %q
`

// systemdCgroups is appended to containerdConfig for a machine that runs systemd.
const systemdCgroups = `[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true}
`

// podNetwork is a node's CNI config. Its parameter is the pods' subnet.
const podNetwork = `{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{
    "type": "bridge", "bridge": "pods0", "isDefaultGateway": true,
    "ipam": {"type": "host-local", "subnet": %q}
  }]
}`
