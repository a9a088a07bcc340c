package arch_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/controller/manager"
	"github.com/nodefit/nodefit/internal/testing/fakeregistry"
	"github.com/nodefit/nodefit/internal/testing/rig"
)

func of(images ...string) string {
	return "containers: [{image: '" + strings.Join(images, "'}, {image: '") + "'}]"
}

func TestPodsArePlacedByTheirImages(t *testing.T) {
	t.Parallel()
	m := newMixed(t)
	m.Server.Controllers(t, "serviceaccount")
	m.namespace("other", "")
	m.serve()
	windows := m.registry.Push("windows:1", "windows/amd64", "linux/arm64")
	m.registry.Push("moved:old", "linux/arm64")
	moved := m.registry.Push("moved:1", "linux/amd64")
	for name, spec := range map[string]string{
		"arm":       of(m.arm64),
		"chosen":    "nodeSelector: {kubernetes.io/arch: arm64}, " + of(m.multi),
		"init":      "initContainers: [{name: i, image: '" + m.amd64 + "'}], " + of(m.multi),
		"linux":     of(windows),
		"digest":    of(moved + "@" + m.registry.Digest("moved:old")),
		"gated":     "schedulingGates: [{name: example.com/quota}], " + of(m.multi),
		"disjoint":  of(m.amd64, m.arm64),
		"missing":   of(m.multi, m.registry.Host+"/missing"),
		"preloaded": "containers: [{image: preloaded, imagePullPolicy: Never}]",
		"injected":  "schedulingGates: [{name: " + gate + "}], containers: [{image: '" + m.arm64 + "', imagePullPolicy: Never}]",
		"bound":     "nodeName: amd, " + of(m.registry.Host+"/bound"),
	} {
		m.create("shop/"+name, spec)
	}
	rig.Await(m.Rig, map[string]string{
		"arm": "~arm64 (arm64) on arm", "chosen": "~arm64 on arm", "init": "~amd64 (amd64) on amd", "linux": "~arm64 (arm64) on arm",
		"digest": "~arm64 (arm64) on arm", "gated": "~amd64 ~arm64 (amd64|arm64) example.com/quota",
		"disjoint": "(none)", "missing": " on amd", "preloaded": " on amd", "injected": " on amd", "bound": " on amd",
	}, func() map[string]string { return m.pods("shop") })
	m.awaitEvent("shop/disjoint", "NoCommonArchitecture", m.amd64+" has [amd64]", m.arm64+" has [arm64]")
	m.awaitEvent("shop/missing", "ArchitectureUnknown", "/missing")

	if got := m.create("shop/cached", of(m.multi)); got != "~amd64 ~arm64 (amd64|arm64)" {
		t.Errorf("with the answer cached, the pod was admitted as %q", got)
	}
	if got := m.create("other/pod", of(m.arm64)); got != "" {
		t.Errorf("where nobody opted in, the pod was admitted as %q", got)
	}
	m.configure("allNamespaces: true")
	n := 0
	rig.Await(m.Rig, "~arm64 (arm64)", func() string { n++; return m.create(fmt.Sprint("other/pod", n), of(m.arm64)) })
}

func TestAPrivateImageIsKnownOnlyWhereItsSecretIs(t *testing.T) {
	t.Parallel()
	m := newMixed(t)
	m.namespace("other", "enabled")
	m.registry.Intercept(fakeregistry.BasicAuth("user", "password"))
	m.ApplyYAML(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: pull, namespace: shop}, type: kubernetes.io/dockerconfigjson,
	  stringData: {.dockerconfigjson: '{"auths": {%q: {"auth": %q}}}'}}`, m.registry.Host, base64.StdEncoding.EncodeToString([]byte("user:password"))))
	m.serve()
	for _, c := range []struct{ namespace, want string }{{"shop", "~arm64 (arm64)"}, {"other", ""}} {
		m.create(c.namespace+"/pod", "imagePullSecrets: [{name: pull}], "+of(m.arm64))
		rig.Await(m.Rig, map[string]string{"pod": c.want}, func() map[string]string { return m.pods(c.namespace) })
	}
	m.awaitEvent("other/pod", "ArchitectureUnknown", m.arm64)
}

func TestManyPodsOfOneImageCauseOneLookUp(t *testing.T) {
	t.Parallel()
	m := newMixed(t)
	m.serve()
	for i := range 500 {
		m.create(fmt.Sprint("shop/pod", i), of(m.multi))
	}
	rig.Await(m.Rig, map[string]int{"~amd64 ~arm64 (amd64|arm64)": 500}, func() map[string]int { return m.tally("shop") })
	if n := m.registry.Lookups(); n != 1 {
		t.Errorf("%d look-ups", n)
	}
}

func TestAnOutageOfTheRegistryStrandsNoPod(t *testing.T) {
	t.Parallel()
	m := newMixed(t)
	m.configure("deadline: 2s")
	m.serve()
	m.registry.Intercept(fakeregistry.Hang)
	for i := range 50 {
		m.create(fmt.Sprint("shop/pod", i), of(m.multi))
	}
	rig.Await(m.Rig, map[string]int{"": 50}, func() map[string]int { return m.tally("shop") })
	m.awaitEvent("shop/pod0", "ArchitectureUnknown", m.multi, "no answer within 2s")

	m.registry.Intercept(nil)
	n := 0
	rig.Await(m.Rig, "~amd64 ~arm64 (amd64|arm64)", func() string { n++; return m.create(fmt.Sprint("shop/later", n), of(m.multi)) })
}

func TestAPodIsReleasedIfPolicyRefusesTheChange(t *testing.T) {
	t.Parallel()
	m := newMixed(t)
	m.ApplyYAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: p}, spec: {
	  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]},
	  validations: [{expression: "!has(object.spec.affinity)", message: no affinity here}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: p}, spec: {policyName: p, validationActions: [Deny]}}`)
	rig.Await(m.Rig, true, func() bool {
		return m.Create(t.Context(), m.pod("shop/probe", "affinity: {}, "+of("x")), client.DryRunAll) != nil
	})
	m.serve()
	m.create("shop/pod", of(m.multi))
	rig.Await(m.Rig, map[string]string{"pod": ""}, func() map[string]string { return m.pods("shop") })
	m.awaitEvent("shop/pod", "ArchitectureUnknown", "no affinity here")
}

func TestTurningItOffLiftsTheGates(t *testing.T) {
	t.Parallel()
	m := newMixed(t)
	m.configure("deadline: 1h")
	stop := m.serve()
	stop()
	m.create("shop/pod", "schedulingGates: [{name: "+gate+"}], "+of(m.multi))
	m.write("{}")
	m.StartController("--config", m.config)
	rig.Await(m.Rig, map[string]string{"pod": ""}, func() map[string]string { return m.pods("shop") })
}

func TestGatesAreLiftedOnceNoPublishIsOff(t *testing.T) {
	t.Parallel()
	m := newMixed(t)
	m.create("shop/pod", "schedulingGates: [{name: "+gate+"}], "+of(m.multi))
	m.create("nodefit/not-gated", of(m.multi))
	m.write("noPublish: true")
	m.StartController("--config", m.config)
	time.Sleep(2 * time.Second) // Nothing shows that a write has been blocked.
	rig.Await(m.Rig, map[string]string{"pod": gate}, func() map[string]string { return m.pods("shop") })
	m.write("{}")
	rig.Await(m.Rig, map[string]string{"pod": ""}, func() map[string]string { return m.pods("shop") })
}

func TestUngateRemovesTheWebhookAndOnlyOurGates(t *testing.T) {
	t.Parallel()
	m := newMixed(t)
	m.serve()()
	m.create("shop/pod", "schedulingGates: [{name: a}, {name: "+gate+"}, {name: b}], "+of(m.multi))
	if m.webhooks() != 1 {
		t.Fatal("no webhook is registered")
	}
	var out strings.Builder
	m.Must(manager.Run(t.Context(), []string{"ungate", "--kubeconfig", m.Server.Kubeconfig}, &out, t.Output()))
	if got := m.pods("shop")["pod"]; got != "a b" || m.webhooks() != 0 || out.String() != "shop/pod: lifted the gate\n" {
		t.Errorf("it printed %q, and left the gates %q and %d webhooks", &out, got, m.webhooks())
	}
}
