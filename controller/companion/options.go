package companion

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodefit/nodefit/controller/companion/internal/podresources"
	"github.com/nodefit/nodefit/internal/program"
)

const about = `Gives this node's plugin the DevicePolicies that select the node, and publishes
what the plugin finds as NodeFeature, NodeDevices and NodeResourceTopology.`

type options struct {
	flags *program.Flags

	node, namespace, kubeconfig string
	stateDir, listen            string
	kubelet                     podresources.Kubelet
	interval                    time.Duration
	features, nfdLabel, dra     bool
	topology                    topologyOptions
}

func parse(args []string, stdout io.Writer) (*options, error) {
	f := program.NewFlags("nodefit-companion", about)
	o := &options{flags: f}
	f.StringVar(&o.node, "node-name", os.Getenv("NODE_NAME"), "`name` of this Node, if not $NODE_NAME")
	f.StringVar(&o.namespace, "namespace", "nodefit", "`namespace` of the NodeFeature")
	f.StringVar(&o.kubeconfig, "kubeconfig", os.Getenv("KUBECONFIG"), "kubeconfig `file`, if not $KUBECONFIG or the pod's service account")
	f.StringVar(&o.stateDir, "state-dir", "/var/lib/nodefit", "the plugin's state `directory`, which holds its socket")
	f.StringVar(&o.listen, "listen", "", "`address` for /healthz, /readyz and /metrics; without one they are not served")
	f.StringVar(&o.kubelet.RootDir, "kubelet-root-dir", "/var/lib/kubelet", "the kubelet's root `directory`, which holds pod-resources/kubelet.sock")
	f.DurationVar(&o.interval, "pod-resources-interval", time.Minute, "longest `time` between two questions to the kubelet, which is asked only for the topology")
	f.BoolVar(&o.features, "features", true, "publish a NodeFeature; if false, its CRD need not exist")
	f.BoolVar(&o.nfdLabel, "nfd-label", true, "give the NodeFeature the label by which nfd-master finds and merges it")
	f.BoolVar(&o.dra, "dra", true, "publish ResourceSlices for policies with api: DRA; if false, such policies are refused")
	o.topology.addFlags(f)
	if err := f.Parse(args, stdout); err != nil {
		return nil, err
	}
	o.topology.enabled = o.topology.enabled && o.features // --features=false turns the topology off too.
	if err := o.validate(); err != nil {
		return nil, program.UsageError{Err: err}
	}
	return o, nil
}

func (o *options) validate() error {
	if o.node == "" {
		return errors.New("--node-name or $NODE_NAME is required")
	}
	if problems := validation.IsDNS1123Subdomain(o.node); len(problems) > 0 {
		return fmt.Errorf("--node-name %q: %s", o.node, strings.Join(problems, "; "))
	}
	if problems := validation.IsDNS1123Label(o.namespace); len(problems) > 0 {
		return fmt.Errorf("--namespace %q: %s", o.namespace, strings.Join(problems, "; "))
	}
	if o.interval < time.Second {
		return fmt.Errorf("--pod-resources-interval %v: must be at least 1s", o.interval)
	}
	return o.topology.validate()
}
