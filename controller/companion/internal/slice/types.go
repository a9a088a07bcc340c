package slice

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxDevices is the API server's limit for one slice.
const maxDevices = 128

// resourceSlice declares the fields of a ResourceSlice that the companion writes. The type in k8s.io/api would link all core types
// into the companion, and cost every node megabytes of memory.
type resourceSlice struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec sliceSpec `json:"spec"`
}

type sliceSpec struct {
	Driver   string    `json:"driver"`
	NodeName string    `json:"nodeName"`
	Pool     slicePool `json:"pool"`
	Devices  []device  `json:"devices,omitempty"`
}

type slicePool struct {
	Name               string `json:"name"`
	Generation         int64  `json:"generation"`
	ResourceSliceCount int64  `json:"resourceSliceCount"`
}

type device struct {
	Name       string               `json:"name"`
	Attributes map[string]attribute `json:"attributes,omitempty"`
	Capacity   map[string]capacity  `json:"capacity,omitempty"`
}

type attribute struct {
	Int    *int64  `json:"int,omitempty"`
	String *string `json:"string,omitempty"`
}

type capacity struct {
	Value resource.Quantity `json:"value"`
}
