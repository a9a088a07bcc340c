package arch

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/narrow"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/registryconfig"
	"github.com/nodefit/nodefit/controller/manager/internal/event"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/controller/manager/internal/registry"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

func podOf(t *testing.T, spec string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	testenv.Require(t, yaml.UnmarshalStrict([]byte("spec: {"+spec+"}"), &pod))
	return &pod
}

// byName answers for images that are named after their platforms, such as amd64+windows/arm64.
func byName(q registry.Query) (a registry.Answer, answered bool) {
	for platform := range strings.SplitSeq(q.Image, "+") {
		os, architecture, other := strings.Cut(platform, "/")
		if !other {
			os, architecture = "linux", os
		}
		a.Platforms = append(a.Platforms, registry.Platform{OS: os, Architecture: architecture})
	}
	if q.Image == "missing" {
		a.Err = errors.New("not found")
	}
	return a, true
}

// Describe gives the values that a spec tolerates, then each term's requirements.
func Describe(spec *corev1.PodSpec) string {
	var parts []string
	for _, toleration := range spec.Tolerations {
		if !strings.HasPrefix(toleration.Key, "node.kubernetes.io/") {
			parts = append(parts, "~"+toleration.Value)
		}
	}
	for _, term := range agent.RequiredTerms(spec) {
		var values []string
		for _, e := range term.MatchExpressions {
			values = append(values, strings.Join(e.Values, "|"))
		}
		parts = append(parts, "("+strings.Join(values, " & ")+")")
	}
	for _, gate := range spec.SchedulingGates {
		parts = append(parts, gate.Name)
	}
	return strings.Join(parts, " ")
}

func terms(expressions ...string) string {
	for i, e := range expressions {
		expressions[i] = "{matchExpressions: [" + e + "]}"
	}
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + strings.Join(expressions, ",") + "]}}}, "
}

const (
	both  = "containers: [{image: arm64+amd64}]"
	zoneA = "{key: zone, operator: In, values: [a]}"
	onARM = "{key: kubernetes.io/arch, operator: In, values: [arm64]}"
)

func placed(pod *corev1.Pod) (operations int) {
	edit := narrow.NewEdit(&pod.Spec, narrow.InPod)
	place(&config.Default().ImageArchitecture, pod, edit, findSupport("ns", &pod.Spec, byName).shared)
	return len(edit.Patch())
}

func TestPlace(t *testing.T) {
	for spec, want := range map[string]string{
		both:                                 "~amd64 ~arm64 (amd64|arm64)",
		"containers: [{image: arm64}]":       "~arm64 (arm64)",
		"containers: [{image: s390x+amd64}]": "~amd64 (amd64|s390x)",
		"initContainers: [{image: amd64}], " + both:                                            "~amd64 (amd64)",
		"containers: [{image: windows/amd64+arm64}]":                                           "~arm64 (arm64)",
		"os: {name: windows}, containers: [{image: windows/amd64+arm64}]":                      "~amd64 (amd64)",
		"nodeSelector: {beta.kubernetes.io/os: windows}, containers: [{image: windows/amd64}]": "~amd64 (amd64)",
		"containers: [{image: amd64}, {image: arm64}]":                                         "(none)",
		"tolerations: [{operator: Exists}], " + both:                                           "~ (amd64|arm64)",
		"nodeSelector: {kubernetes.io/arch: arm64}, " + both:                                   "~arm64",
		terms(onARM) + "containers: [{image: amd64}]":                                          "(arm64)",
		terms(onARM, zoneA) + both:                                                             "~amd64 ~arm64 (arm64) (a & amd64|arm64)",
		terms(strings.Replace(onARM, "In", "NotIn", 1)) + both:                                 "~amd64 (arm64)",
	} {
		pod := podOf(t, spec)
		placed(pod)
		if Describe(&pod.Spec) != want {
			t.Errorf("%s: got %q, want %q", spec, Describe(&pod.Spec), want)
		}
		if placed(pod) > 0 {
			t.Errorf("%s: a second pass gives %q", spec, Describe(&pod.Spec))
		}
	}
}

func TestASidecarThatALaterWebhookAddsNarrowsFurther(t *testing.T) {
	pod := podOf(t, both)
	placed(pod)
	pod.Spec.InitContainers = []corev1.Container{{Image: "amd64"}}
	placed(pod)
	if Describe(&pod.Spec) != "~amd64 ~arm64 (amd64|arm64 & amd64)" || placed(pod) > 0 {
		t.Errorf("got %q", Describe(&pod.Spec))
	}
}

func TestOneUnknownImageLeavesAllUnknown(t *testing.T) {
	if f := findSupport("ns", &podOf(t, "containers: [{image: amd64}, {image: missing}]").Spec, byName); fmt.Sprint(f.unknown) != "image missing: not found" {
		t.Errorf("got %+v", f)
	}
}

func TestATemplateChangesOnlyAsNodesAndImagesCallFor(t *testing.T) {
	amd := kind{architecture: "amd64"}
	arm := kind{"arm64", corev1.Taint{Key: corev1.LabelArchStable, Value: "arm64", Effect: "NoSchedule"}}
	for name, c := range map[string]struct{ spec, amd64Only, multi, arm64Only string }{
		"plain":         {"", "", "~arm64", "~arm64 (arm64)"},
		"with affinity": {terms(zoneA), "(a)", "~arm64 (a)", "~arm64 (a & arm64)"},
		"tolerant":      {"tolerations: [{key: kubernetes.io/arch, value: arm64, effect: NoSchedule}]", "~arm64 (amd64)", "~arm64", "~arm64 (arm64)"},
		"chosen in one": {terms(onARM, zoneA), "(arm64) (a)", "~arm64 (arm64) (a)", "~arm64 (arm64) (a & arm64)"},
		"chosen":        {"nodeSelector: {kubernetes.io/arch: amd64}", "", "", ""},
	} {
		original := &podOf(t, c.spec).Spec
		spec, record := original, added{}
		step := func(want string, nodes sets.Set[kind], shared ...string) {
			spec, record = retarget(&config.Default().ImageArchitecture, spec, parseAdded(record.String()), shared, nodes)
			if Describe(spec) != want {
				t.Errorf("%s, for %v: got %q, want %q", name, shared, Describe(spec), want)
			}
		}
		nodes := sets.New(amd, arm)
		step(c.amd64Only, nodes, "amd64")
		step(c.multi, nodes, "amd64", "arm64", "s390x")
		step(c.multi, sets.New(amd), "amd64", "arm64", "s390x") // The pool has been scaled to zero.
		step(c.arm64Only, nodes, "arm64")
		step(c.arm64Only, nodes, "arm64", "s390x") // The tag has moved, to an image with a platform that no node has.
		step(c.arm64Only, sets.New(arm), "arm64")
		step(Describe(original), nodes)
		if !equality.Semantic.DeepEqual(spec, original) || record.String() != "" {
			t.Errorf("%s: opting out leaves %+v and %s", name, spec, record)
		}
	}
}

func TestOnlyNodesThatATemplateIsMeantForCount(t *testing.T) {
	settings := &config.Default().ImageArchitecture
	for _, c := range []struct {
		spec, os, taint string
		want            bool
	}{
		{terms(zoneA), "linux", corev1.LabelArchStable, true},
		{"", "linux", corev1.TaintNodeNotReady, true},
		{"tolerations: [{key: gpu, operator: Exists}]", "linux", "gpu", true},
		{"", "linux", "gpu", false},
		{"", "windows", corev1.LabelArchStable, false},
		{"nodeSelector: {zone: b}", "linux", corev1.LabelArchStable, false},
		{terms("{key: zone, operator: DoesNotExist}"), "linux", corev1.LabelArchStable, false},
	} {
		var n corev1.Node
		n.Labels, n.Spec.Taints = map[string]string{corev1.LabelOSStable: c.os, "zone": "a"}, []corev1.Taint{{Key: c.taint, Effect: "NoSchedule"}}
		if got := meantFor(settings, &podOf(t, c.spec).Spec, node.NewState(&n)); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestAnImageThatStaysUnknownIsAskedForEverMoreRarely(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.yaml")
	testenv.Require(t, os.WriteFile(file, []byte("imageArchitecture: {enabled: true, allNamespaces: true}"), 0o600))
	source, err := config.Open(file)
	testenv.Require(t, err)
	log := slog.New(slog.DiscardHandler)
	env := loop.Env{Fleet: fleet.New(fleet.Clients{}, fleet.Install{}), Config: source, Log: log, Events: event.NewRecorder(nil, source, log)}
	d := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "d"}}
	d.Spec.Template.Spec = podOf(t, "containers: [{image: Invalid}]").Spec
	env.Fleet.Put(d)
	env.Fleet.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}})
	l := NewDaemonSets(t.Context(), env, registry.New(t.Context(), registry.Options{Settings: func() *registryconfig.Settings { return nil }}))
	var recheck time.Time
	for range 10 {
		recheck, err = l.reconcile(t.Context(), "shop/d")
		testenv.Require(t, err)
	}
	if pause := time.Until(recheck); pause < lastLookUpPause/2 || pause > lastLookUpPause {
		t.Errorf("the tenth pause is %v", pause)
	}
}

func TestRevertsAreAnsweredEverMoreSlowly(t *testing.T) {
	var r reverts
	var minutes []int
	start := time.Now()
	for now := start; len(minutes) < 5; {
		if due := r.due("d", "wish"); due.After(now) {
			now = due
		}
		r.written("d", "wish", now)
		minutes = append(minutes, int(now.Sub(start).Minutes()))
	}
	if fmt.Sprint(minutes) != "[0 0 5 15 35]" || !r.due("d", "another").IsZero() {
		t.Errorf("it wrote at %v minutes", minutes)
	}
}
