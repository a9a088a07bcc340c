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

// Node Feature Discovery (NFD) writes the same labels and objects as nodefit, so the two conflict if both are running.

// The programs of Node Feature Discovery that write what nodefit writes.
const (
	nfdMaster   = "nfd-master"
	nfdTopology = "nfd-topology-updater"
)

// An nfdPod is a pod that runs one of those programs. name is <namespace>/<name>.
type nfdPod struct{ name, program string }

// checkNFD reports the running NFD pods that conflict with this installation.
func checkNFD(f *facts, c *Check) {
	const keepOrRemove = "Set features.enabled=false to keep it. Or remove it, without its clean-up: see docs/migrating.md."
	if !f.target.WithFeatures { // The installation leaves labels and rules to NFD.
		return
	}
	for _, pod := range f.nfdPods {
		switch {
		case pod.program == nfdTopology:
			if f.target.WithTopology {
				c.add(Error, pod.name, "%s is running, and writes the same NodeResourceTopologies", nfdTopology).
					withFix("Remove it, or set topology.enabled=false.")
			}
		case f.target.Config.NoPublish: // The controller is in a dry run, and writes nothing yet.
			c.add(Warning, pod.name, "%s is running, and must be gone before noPublish is turned off", nfdMaster).
				withFix(keepOrRemove)
		case f.target.Instance != "" || f.target.Controller == nil:
			// A named instance records its labels apart from NFD's, and a missing controller writes none.
			c.add(Warning, pod.name, "%s is running, and takes nodefit's NodeFeatures for a third party's", nfdMaster).
				withFix(keepOrRemove)
		default:
			c.add(Error, pod.name, "%s is running, and it and nodefit undo each other's labels", nfdMaster).
				withFix(keepOrRemove)
		}
	}
}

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
var commandFields = encoded.Choose[corev1.Pod](
	"ObjectMeta.Namespace", "ObjectMeta.Name", "Spec.Containers.Command", "Spec.Containers.Args", "Status.Phase",
)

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
