package slice

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// A pool is the set of ResourceSlices that list one resource's devices on one node. Only the slices' metadata is watched, since a large
// pool has megabytes of devices. These annotations say what a slice contains.
//
// There are two kinds of generation. A pool's generation is chosen here, and is the same in all of the pool's slices. A slice's
// metadata.generation is the API server's: it starts at 1, and grows with each change of the slice's spec.
const (
	poolAnnotation           = policy.Domain + "/pool"
	poolGenerationAnnotation = policy.Domain + "/pool-generation"
	// digestAnnotation has two parts: a hash of the pool's devices, and the metadata.generation that the slice has after our write.
	// An edit of the slice by somebody else raises that generation, so the annotation no longer matches.
	digestAnnotation = policy.Domain + "/digest"
)

// stored maps the name of each of the node's slices to its metadata.
type stored = map[string]*metav1.PartialObjectMetadata

// pool is what the slices of one resource should have.
type pool struct {
	name string
	// slices lists the slices' names, and devices[i] lists the devices of slices[i].
	slices  []string
	devices [][]device
	// digest is a hash of the devices and of the Node's UID.
	digest string
}

// sync writes the difference between the stored slices and the desired ones. One pool's failure does not stop the others.
// It returns the resources whose pools it could not write.
func (p *Publisher) sync(ctx context.Context, want *Desired, have stored) (unwritten []string, err error) {
	var errs []error
	// A stored slice is deleted below, unless its name is in keepSlice or its pool's name is in keepPool.
	keepSlice, keepPool := map[string]bool{}, map[string]bool{}
	for _, r := range want.Resources {
		// Leave the pool as it is while the kubelet is not connected to the driver. The kubelet cannot prepare claims then, and deletes
		// the slices itself if that lasts.
		if !r.GetRegistered() {
			keepPool[deviceid.Pool(p.node, r.GetName())] = true
			continue
		}
		pool := newPool(want.Node, r)
		for _, name := range pool.slices {
			keepSlice[name] = true
		}
		if pool.isStored(have) {
			continue
		}
		if err := p.writePool(ctx, want.Node, pool, have); err != nil {
			unwritten = append(unwritten, r.GetName())
			errs = append(errs, err)
		}
	}
	for name, s := range have {
		if keepSlice[name] || keepPool[s.Annotations[poolAnnotation]] {
			continue
		}
		if err := p.objects.Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			errs = append(errs, p.countWrite(err)) // countWrite updates the metrics and returns err, which may be nil.
		}
	}
	return unwritten, errors.Join(errs...)
}

// writePool writes all of a pool's slices under a new generation, which the scheduler uses once it is complete.
func (p *Publisher) writePool(ctx context.Context, node metav1.Object, pool *pool, have stored) error {
	// The new generation must exceed every stored one. Parsing only 62 bits leaves room to count on without overflow.
	for _, s := range have {
		generation, _ := strconv.ParseInt(s.Annotations[poolGenerationAnnotation], 10, 62) // A missing or malformed value counts as 0.
		p.generation = max(p.generation, generation)
	}
	p.generation++
	for i, name := range pool.slices {
		s := resourceSlice{
			TypeMeta: metav1.TypeMeta{APIVersion: Resource.GroupVersion().String(), Kind: "ResourceSlice"},
			ObjectMeta: metav1.ObjectMeta{
				Name: name, Labels: map[string]string{"app.kubernetes.io/managed-by": "nodefit"},
				Annotations: map[string]string{
					poolAnnotation:           pool.name,
					poolGenerationAnnotation: fmt.Sprint(p.generation),
					digestAnnotation:         pool.digestAt(1), // A new slice has metadata.generation 1.
				},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: p.node, UID: node.GetUID(), Controller: new(true)}},
			},
			Spec: sliceSpec{
				Driver: deviceid.Driver, NodeName: p.node, Devices: pool.devices[i],
				Pool: slicePool{Name: pool.name, Generation: p.generation, ResourceSliceCount: int64(len(pool.slices))},
			},
		}
		if existing := have[name]; existing != nil {
			s.ResourceVersion = existing.ResourceVersion
			// The pool's new generation changes the slice's spec, so the update raises metadata.generation by one.
			s.Annotations[digestAnnotation] = pool.digestAt(existing.Generation + 1)
		}
		if err := p.countWrite(p.write(ctx, &s)); err != nil {
			return fmt.Errorf("write %s: %w", name, err)
		}
	}
	return nil
}

// write creates a slice or, if it has a resource version, updates it.
func (p *Publisher) write(ctx context.Context, s *resourceSlice) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{Object: content}
	if s.ResourceVersion == "" {
		object, err = p.objects.Create(ctx, object, metav1.CreateOptions{})
	} else {
		object, err = p.objects.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		p.writtenVersion = object.GetResourceVersion() // The Publisher keeps this until its watch has shown the write.
	}
	return err
}

func newPool(node metav1.Object, r *nodefitv1.Resource) *pool {
	p := &pool{name: deviceid.Pool(node.GetName(), r.GetName()), devices: devicesOf(r)}
	sum := sha256.New()
	fmt.Fprintln(sum, node.GetUID())
	for i, devices := range p.devices {
		p.slices = append(p.slices, sliceName(node.GetName(), r.GetName(), i))
		_ = json.NewEncoder(sum).Encode(devices) // Plain data cannot fail.
	}
	p.digest = fmt.Sprintf("%x", sum.Sum(nil)[:16])
	return p
}

// sliceName returns <node>-<resource>-<number>-<length of the node's name>. The number has a fixed width, since the scheduler sorts slices
// by name. The chart's admission policy checks the length, so that the node "a" cannot take a slice name of the node "a-b".
func sliceName(node, resource string, number int) string {
	return fmt.Sprintf("%s-%s-%02d-%d", node, deviceid.Label(resource), number, len(node))
}

// digestAt returns the value of digestAnnotation for a slice with the given metadata.generation.
func (p *pool) digestAt(generation int64) string { return fmt.Sprint(p.digest, "-", generation) }

// isStored reports whether every slice has the pool's devices, and all are of one generation of the pool.
func (p *pool) isStored(have stored) bool {
	generations := map[string]bool{}
	for _, name := range p.slices {
		s := have[name]
		if s == nil || s.Annotations[digestAnnotation] != p.digestAt(s.Generation) {
			return false
		}
		generations[s.Annotations[poolGenerationAnnotation]] = true
	}
	return len(generations) == 1
}
