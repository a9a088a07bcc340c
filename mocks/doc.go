// Package mocks holds stand-ins for the kubelet, the container runtime and hardware, for tests of
// device plugins and of pod-resources clients.
//
// This package has the generated mock of the pod-resources client. Package
// stubkubelet is a kubelet and package stubruntime a container runtime, both on real sockets.
// Package fakehost builds /sys and /dev.
package mocks

//go:generate mockgen -package mocks -destination podresources.go k8s.io/kubelet/pkg/apis/podresources/v1 PodResourcesListerClient
