package admission_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/yaml"
)

func (c *cluster) json(text string) []byte {
	c.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	c.Must(err)
	return data
}

func (c *cluster) merge(base []byte, overlay string) []byte {
	c.Helper()
	merged, err := jsonpatch.MergePatch(base, c.json(overlay))
	c.Must(err)
	return merged
}

func (c *cluster) post(path string, body []byte) (status int, reply []byte) {
	c.Helper()
	response, err := c.caller().Post("https://"+c.address+path, "application/json", bytes.NewReader(body))
	c.Must(err)
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	c.Must(err)
	return response.StatusCode, reply
}

// review asks as the API server would about a pod's creation, with YAML laid over the request.
func (c *cluster) review(path string, pod []byte, overlay string) *admissionv1.AdmissionResponse {
	c.Helper()
	request := c.merge(fmt.Appendf(nil, `{"uid": "u", "kind": {"version": "v1", "kind": "Pod"}, "operation": "CREATE", "namespace": "default", "object": %s}`, pod), overlay)
	_, reply := c.post(path, fmt.Appendf(nil, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": %s}`, request))
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(reply, &review); err != nil || review.Kind != "AdmissionReview" || review.Response.UID != "u" || !review.Response.Allowed {
		c.Fatalf("with %s, the reply is %s", overlay, reply)
	}
	return review.Response
}

// These calls are the test's own, since a real API server would make none of them.
func TestHandler(t *testing.T) {
	t.Parallel()
	const path = "/steer/tracer"
	c := newCluster(t)
	c.start()
	c.setAgent("workloads: {" + traced + "}")
	c.awaitAdmitted("{}", steered)
	pod := c.json(`{invented: 1, metadata: {labels: {traced: "true"}}, spec: {invented: [1], affinity: {invented: {}, nodeAffinity: {invented: x}},
	  initContainers: [{name: sidecar, restartPolicy: Always}], containers: [{name: c, invented: true, resources: {}}]}}`)

	t.Log("Unknown fields survive, a dry run gets the same answer, and a second pass adds nothing.")
	response := c.review(path, pod, "{}")
	patch, err := jsonpatch.DecodePatch(response.Patch)
	c.Must(err)
	patched, err := patch.Apply(pod)
	c.Must(err)
	if want := c.merge(pod, `spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
	  {matchExpressions: [{key: ready.nodefit.io/tracer, operator: In, values: ["true"]}]}]}}}}`); !jsonpatch.Equal(patched, want) {
		t.Errorf("got  %s\nwant %s", patched, want)
	}
	if dry := c.review(path, pod, "dryRun: true"); !bytes.Equal(dry.Patch, response.Patch) {
		t.Errorf("a dry run gets %s", dry.Patch)
	}
	if second := c.review(path, patched, "{}"); second.Patch != nil || second.PatchType != nil {
		t.Errorf("a second pass adds %s", second.Patch)
	}

	t.Log("What is skipped gets no patch.")
	for _, overlay := range []string{
		"namespace: kube-system", "namespace: nodefit", "operation: UPDATE", "subResource: binding", "kind: {group: apps, kind: Deployment}",
		"object: {spec: {nodeName: n1}}",
		"object: {metadata: {annotations: {kubernetes.io/config.mirror: ''}}}",
		"object: {metadata: {ownerReferences: [{kind: DaemonSet}]}}",
		"object: {metadata: {labels: {traced: 'false'}}}",
	} {
		if r := c.review(path, pod, overlay); r.Patch != nil || r.Warnings != nil {
			t.Errorf("with %s: patch %s, warnings %q", overlay, r.Patch, r.Warnings)
		}
	}
	if r := c.review("/steer/deleted", pod, "{}"); r.Patch != nil {
		t.Errorf("an agent that has gone adds %s", r.Patch)
	}

	t.Log("A pod that cannot be read is admitted with a warning.")
	for _, overlay := range []string{"object: {spec: {containers: 1}}", "object: null"} {
		if r := c.review(path, pod, overlay); r.Patch != nil || len(r.Warnings) != 1 || !strings.HasPrefix(r.Warnings[0], "nodefit left this pod unchanged: ") {
			t.Errorf("with %s: patch %s, warnings %q", overlay, r.Patch, r.Warnings)
		}
	}

	t.Log("What is no review is refused, with the reason.")
	for body, want := range map[string]string{
		"":                                      "400 the body is not an AdmissionReview",
		"<html>":                                "400 the body is not an AdmissionReview",
		`{"apiVersion": "admission.k8s.io/v1"}`: "400 the body is not an admission.k8s.io/v1 AdmissionReview with a request",
		`{"apiVersion": "admission.k8s.io/v1beta1", "request": {}}`: "400 the body is not an admission.k8s.io/v1",
		strings.Repeat(" ", 8<<20+1):                                "413 the body is over the limit of 8 MiB",
	} {
		if status, reply := c.post(path, []byte(body)); !strings.HasPrefix(fmt.Sprintf("%d %s", status, reply), want) {
			t.Errorf("%.60q: got %d %s, want %s", body, status, reply, want)
		}
	}
	if status, _ := c.post("/other/tracer", nil); status != http.StatusNotFound {
		t.Errorf("an unknown path gets %d", status)
	}
}
