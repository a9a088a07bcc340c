package slice

import (
	"context"
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
)

// deleter answers the deletion of each slice with the error under its name.
type deleter struct {
	dynamic.ResourceInterface
	answers map[string]error
}

func (d deleter) Delete(_ context.Context, name string, _ metav1.DeleteOptions, _ ...string) error {
	return d.answers[name]
}

func TestASliceThatIsGoneAlreadyIsNoFailedWrite(t *testing.T) {
	refusal := errors.New("refused")
	p := Publisher{objects: deleter{answers: map[string]error{
		"gone":    apierrors.NewNotFound(Resource.GroupResource(), "gone"),
		"refused": refusal,
	}}}
	_, err := p.sync(t.Context(), &Desired{}, stored{"deleted": {}, "gone": {}, "refused": {}})
	if !errors.Is(err, refusal) || apierrors.IsNotFound(err) {
		t.Errorf("got %v, want only the refusal", err)
	}
	if succeeded, failed := p.Writes(); succeeded != 1 || failed != 1 {
		t.Errorf("%d writes succeeded and %d failed, want 1 and 1", succeeded, failed)
	}
}
