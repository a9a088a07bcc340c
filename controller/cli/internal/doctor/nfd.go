package doctor

import (
	"context"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/internal/fleet"
)

// The programs of Node Feature Discovery that write what nodefit writes.
const (
	nfdMaster   = "nfd-master"
	nfdTopology = "nfd-topology-updater"
)

type nfdPod struct{ name, program string }

// nfdIn returns the NFD programs that a pod runs. It recognises them by command, because labels and
// image names vary between charts and operators.
func nfdIn(pod *corev1.Pod) (found []nfdPod) {
	if pod.Status.Phase != corev1.PodRunning {
		return nil
	}
	for _, c := range pod.Spec.Containers {
		words := slices.Concat(c.Command, c.Args)
		if len(words) == 0 {
			continue
		}
		if program := path.Base(words[0]); program == nfdMaster || program == nfdTopology {
			found = append(found, nfdPod{nameOf(pod), program})
		}
	}
	return found
}

// commandFields are those that [nfdIn] looks at.
var commandFields = encoded.Choose[corev1.Pod]("ObjectMeta.Namespace", "ObjectMeta.Name", "Spec.Containers.Command", "Spec.Containers.Args", "Status.Phase")

// NFDMaster returns a pod that runs nfd-master, as <namespace>/<name>, or "".
func NFDMaster(ctx context.Context, core rest.Interface) (name string, err error) {
	err = commandFields.Each(ctx, fleet.Source{Client: core, Resource: pods}, func(pod *corev1.Pod) {
		for _, found := range nfdIn(pod) {
			if found.program == nfdMaster {
				name = found.name
			}
		}
	})
	return name, err
}

func checkNFD(f *facts, c *Check) {
	const either = "Set features.enabled=false to keep it. Or remove it, without its clean-up: see docs/migrating.md."
	if !f.WithFeatures {
		return
	}
	for _, pod := range f.nfdPods {
		switch {
		case pod.program == nfdTopology:
			if f.WithTopology {
				c.add(Error, pod.name, "Remove it, or set topology.enabled=false.", "%s is running, and writes the same NodeResourceTopologies", nfdTopology)
			}
		case f.Config.NoPublish:
			c.add(Warning, pod.name, either, "%s is running, and must be gone before noPublish is turned off", nfdMaster)
		case f.Instance != "" || f.Controller == nil:
			c.add(Warning, pod.name, either, "%s is running, and takes nodefit's NodeFeatures for a third party's", nfdMaster)
		default:
			c.add(Error, pod.name, either, "%s is running, and it and nodefit undo each other's labels", nfdMaster)
		}
	}
}
