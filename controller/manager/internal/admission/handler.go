package admission

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/controller/internal/narrow"
)

// maxBody leaves room for a pod at the API server's own limit of 3 MiB to grow as JSON.
const maxBody = 8 << 20

// result is what became of a request, for metrics.
type result string

const (
	patched    result = "patched"
	unchanged  result = "unchanged"
	skipped    result = "skipped"    // It is not the creation of a pod, or the pod is exempt.
	withheld   result = "withheld"   // The dry-run setting noPublish suppressed the patch.
	unreadable result = "unreadable" // The pod could not be decoded, or its patch encoded.
	refused    result = "refused"    // The call was malformed.
)

var podKind = metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}

// handler serves one path for each Mutator, which is one kind of change to new pods. The path's last part names the [Selection] of pods
// that the API server has matched.
//
// The handler never denies a pod. It answers a malformed call with an HTTP error, and the API server then admits the pod unchanged.
func (w *Webhook) handler() http.Handler {
	mux := http.NewServeMux()
	for _, m := range w.mutators {
		mux.HandleFunc("POST /"+m.Name()+"/{selection}", func(reply http.ResponseWriter, r *http.Request) {
			start := time.Now()
			outcome := w.answer(reply, r, m)
			w.reviews.WithLabelValues(m.Name(), string(outcome)).Inc()
			w.seconds.Observe(time.Since(start).Seconds())
		})
	}
	return mux
}

// answer decodes an AdmissionReview, has the Mutator review its pod, and writes the reply.
func (w *Webhook) answer(reply http.ResponseWriter, r *http.Request, m Mutator) result {
	refuse := func(status int, reason string) result {
		w.env.Log.Warn("Refused a call to the webhook", "from", r.RemoteAddr, "reason", reason)
		http.Error(reply, reason, status)
		return refused
	}
	var review admissionv1.AdmissionReview
	body, err := io.ReadAll(http.MaxBytesReader(reply, r.Body, maxBody))
	if err == nil {
		err = json.Unmarshal(body, &review)
	}
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		return refuse(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d MiB", maxBody>>20))
	case err != nil:
		return refuse(http.StatusBadRequest, fmt.Sprintf("the body is not an AdmissionReview: %.200s", err))
	case review.APIVersion != admissionv1.SchemeGroupVersion.String() || review.Request == nil:
		return refuse(http.StatusBadRequest, "the body is not an admission.k8s.io/v1 AdmissionReview with a request")
	}

	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	outcome := w.review(m, r.PathValue("selection"), review.Request, response)
	reply.Header().Set("Content-Type", "application/json")
	// This fails only if the caller has gone.
	_ = json.NewEncoder(reply).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
	return outcome
}

// review passes the request's pod to the Mutator, and puts the patch into the response. If that fails, it puts a warning there instead.
func (w *Webhook) review(
	m Mutator, selection string, request *admissionv1.AdmissionRequest, response *admissionv1.AdmissionResponse,
) result {
	if request.Kind != podKind || request.Operation != admissionv1.Create || request.SubResource != "" {
		return skipped
	}
	giveUp := func(err error) result {
		w.env.Log.Error("Admitted a pod unchanged", "namespace", request.Namespace, "pod", request.Name, "error", err)
		response.Warnings = []string{fmt.Sprintf("nodefit left this pod unchanged: %.200s", err)}
		return unreadable
	}
	var pod corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return giveUp(err)
	}
	pod.Namespace = request.Namespace // A pod that is being created need not name its namespace.
	if w.exempt(&pod) {
		return skipped
	}
	// The edit collects the Mutator's changes as a JSON patch.
	edit := narrow.NewEdit(&pod.Spec, narrow.InPod)
	m.Mutate(selection, &pod, edit)
	if len(edit.Patch()) == 0 {
		return unchanged
	}
	patch, err := json.Marshal(edit.Patch())
	if err != nil {
		return giveUp(err)
	}
	if w.env.Config.Get().NoPublish {
		w.env.Log.Info("Would patch a pod", "namespace", pod.Namespace, "pod", nameOf(&pod), "patch", string(patch))
		return withheld
	}
	response.Patch, response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	return patched
}

// nameOf returns a pod's name, or its generateName if the API server has yet to generate the name.
func nameOf(pod *corev1.Pod) string {
	if pod.Name == "" {
		return pod.GenerateName
	}
	return pod.Name
}
