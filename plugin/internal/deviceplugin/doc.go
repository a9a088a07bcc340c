// Package deviceplugin serves resources to the kubelet over its device-plugin API,
// and keeps them registered through restarts of either side.
//
// Each resource has its own gRPC server, so a changed policy disturbs no other. To register again, the plugin closes the old server
// first and then uses a fresh socket name. That order is safe from Kubernetes 1.30 to 1.37, whose kubelets differ in how they treat
// a second registration.
//
// Allocate does not name the pod. So a resource that is restricted to some namespaces, and no other, registers for `PreStartContainer`. By
// that call, the checkpoint names the pod and the runtime knows its namespace. A claim is refused in Prepare instead, and a claim that was
// prepared earlier but has never run loses its CDI spec.
package deviceplugin
