package fleet

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// The brake stops the controller when changed NodeFeatures would remove rules' output, such as labels, from many nodes at once. It stays
// on until an operator releases it. Its state is kept in a ConfigMap, which the controller and the CLI both read.

const (
	// BrakeEngagedKey is "true" in the data of the brake's ConfigMap while the brake is on.
	BrakeEngagedKey = "engaged"
	// BrakeReleaseAnnotation, on that ConfigMap, releases the brake.
	BrakeReleaseAnnotation = "nodefit.io/release"
)

// BrakeReleaseCommand returns the command with which an operator releases the brake.
func BrakeReleaseCommand(record *corev1.ConfigMap) string {
	return fmt.Sprintf("kubectl annotate --namespace %s configmap %s %s=true", record.Namespace, record.Name, BrakeReleaseAnnotation)
}
