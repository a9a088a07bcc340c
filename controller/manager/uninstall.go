package manager

import (
	"context"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/manager/internal/arch"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/internal/text"
)

// runUninstall is the subcommand uninstall. It makes sure that no pod is stranded once nodefit is gone: neither one that has a device
// through a ResourceClaim, nor one that waits behind the scheduling gate which the webhook adds while it looks images up.
func runUninstall(ctx context.Context, args []string, stdout io.Writer) error {
	flags := program.NewFlags(name+" uninstall", "Prepares for an uninstall. While a pod has a device through a ResourceClaim, it fails and changes nothing.")
	cluster := addClusterFlags(flags)
	alsoUngate := flags.Bool("ungate", true, "then do as the command ungate does")
	if err := flags.Parse(args, stdout); err != nil {
		return err
	}
	clients, err := cluster.clients()
	if err != nil {
		return err
	}
	if cluster.WithDRA {
		if err := checkNoClaims(ctx, clients, stdout); err != nil {
			return err
		}
	}
	if !*alsoUngate {
		return nil
	}
	return ungate(ctx, clients, cluster.Install, stdout)
}

// checkNoClaims prints the pods that the kubelet could not finish deleting without the plugin, and fails if there are any. It reads the
// claims rather than the nodes' reports, so it also finds pods that are about to start, or whose node cannot report.
func checkNoClaims(ctx context.Context, clients fleet.Clients, stdout io.Writer) error {
	inUse := 0
	err := fleet.Each(ctx, fleet.Source{Client: clients.Resource, Resource: "resourceclaims"}, func(claim *resourcev1.ResourceClaim) {
		if len(claim.Status.ReservedFor) == 0 || !hasOurDevice(claim) {
			return
		}
		inUse++
		for _, user := range claim.Status.ReservedFor {
			fmt.Fprintln(stdout, text.Printable(fmt.Sprintf("%s/%s in the namespace %s uses the claim %s", user.Resource, user.Name, claim.Namespace, claim.Name)))
		}
	})
	if err != nil && !apierrors.IsNotFound(err) { // A cluster need not have DRA.
		return fmt.Errorf("list ResourceClaims: %w", err)
	}
	if inUse > 0 {
		return fmt.Errorf("claims on nodefit's devices are in use (%d), and without nodefit their pods could never be deleted: delete those pods, then uninstall again", inUse)
	}
	return nil
}

func hasOurDevice(claim *resourcev1.ResourceClaim) bool {
	if claim.Status.Allocation == nil {
		return false
	}
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.Driver == deviceid.Driver {
			return true
		}
	}
	return false
}

// runUngate is the subcommand ungate.
func runUngate(ctx context.Context, args []string, stdout io.Writer) error {
	flags := program.NewFlags(name+" ungate", "Removes the webhook, then lifts nodefit's scheduling gate from every pod.")
	cluster := addClusterFlags(flags)
	if err := flags.Parse(args, stdout); err != nil {
		return err
	}
	clients, err := cluster.clients()
	if err != nil {
		return err
	}
	return ungate(ctx, clients, cluster.Install, stdout)
}

// ungate removes the webhook, so that no new pod gets the scheduling gate, and then lifts the gate from every pod.
func ungate(ctx context.Context, clients fleet.Clients, install fleet.Install, stdout io.Writer) error {
	return arch.Ungate(ctx, clients, install, func(pod *corev1.Pod) {
		fmt.Fprintf(stdout, "%s/%s: lifted the gate\n", pod.Namespace, pod.Name)
	})
}
