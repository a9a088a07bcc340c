package controller

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// An operatorCase is an expression, with the values of an element that NFD's source accepts and rejects for it. A value
// that makes NFD fail the rule counts as rejected, since the rule then has no output. Lists are separated by spaces.
type operatorCase struct {
	op                         nfd.MatchOp
	valueType                  nfd.ValueType
	operands, accepts, rejects string
}

var operatorCases = []operatorCase{
	{nfd.MatchExists, "", "", "a false", ""},
	{nfd.MatchDoesNotExist, "", "", "", "a false"},
	{nfd.MatchIn, "", "a 10", "a 10", "A ab 010"},
	{nfd.MatchNotIn, "", "a 10", "A ab 010", "a 10"},
	{nfd.MatchInRegexp, "", "^a.c$ [0-9]{2}", "abc x12y", "ABC abcd 1"},
	{nfd.MatchIsTrue, "", "", "true", "True 1 false"},
	{nfd.MatchIsFalse, "", "", "false", "False 0 true"},
	{nfd.MatchGt, "", "9", "10 010", "9 -10 9.5 0x10"},
	{nfd.MatchGe, "", "9", "9 10", "8 ten"},
	{nfd.MatchLt, "", "10", "9 -11", "10 11 1.5"},
	{nfd.MatchLe, "", "10", "9 10", "11 one"},
	{nfd.MatchGtLt, "", "-1 10", "0 9", "-1 10 11 x"},
	{nfd.MatchGeLe, "", "-1 10", "-1 9 10", "-2 11 x"},
	{nfd.MatchGt, nfd.TypeVersion, "5.9", "5.10 5.9.1 v6", "5.9.0 5.8.20 new"},
	{nfd.MatchGe, nfd.TypeVersion, "5.9", "5.9.0-rc1 5.10", "5.8.20 6.0.0-x86_64"},
	{nfd.MatchLt, nfd.TypeVersion, "5.10", "5.9 4", "5.10.0-rc1 5.11"},
	{nfd.MatchLe, nfd.TypeVersion, "5.10", "5.9 5.10.0", "5.10.1 old"},
	{nfd.MatchGtLt, nfd.TypeVersion, "5.9 6", "5.10 5.9.1", "5.9 6.0.0 x"},
	{nfd.MatchGeLe, nfd.TypeVersion, "5.9 6", "5.9 5.10 6.0.0-1", "5.8 6.0.1"},
}

// A featureType is one of the maps in [nfd.Features]. add gives a feature of that type a single element.
type featureType struct {
	field     string
	hasValues bool
	add       func(to *nfd.Features, feature, name, value string)
}

var featureTypes = []featureType{
	{"Flags", false, func(to *nfd.Features, feature, name, _ string) { to.Flags[feature] = nfd.NewFlagFeatures(name) }},
	{"Attributes", true, func(to *nfd.Features, feature, name, value string) {
		to.Attributes[feature] = nfd.NewAttributeFeatures(map[string]string{name: value})
	}},
	{"Instances", true, func(to *nfd.Features, feature, name, value string) {
		to.Instances[feature] = nfd.NewInstanceFeatures(*nfd.NewInstanceFeature(map[string]string{name: value}))
	}},
}

// TestConformanceOfOperators tries every case on every type of feature: against an element's value, against an
// element's name, and against a missing element. Each try is one rule, whose label says what was tried.
func TestConformanceOfOperators(t *testing.T) {
	t.Parallel()
	features, want := nfd.NewFeatures(), map[string]string{}
	object := nfd.NodeFeatureRule{
		TypeMeta:   metav1.TypeMeta{APIVersion: nfd.SchemeGroupVersion.String(), Kind: "NodeFeatureRule"},
		ObjectMeta: metav1.ObjectMeta{Name: "operators"},
	}
	for _, tc := range operatorCases {
		expression := &nfd.MatchExpression{Op: tc.op, Type: tc.valueType, Value: strings.Fields(tc.operands)}
		byValue := nfd.FeatureMatcherTerm{MatchExpressions: &nfd.MatchExpressionSet{"element": expression}}
		byName := nfd.FeatureMatcherTerm{MatchName: expression}
		for _, kind := range featureTypes {
			try := func(what string, term nfd.FeatureMatcherTerm, name, value string, matches bool) {
				label := fmt.Sprintf("example.com/%s%s-%s-%s", tc.op, tc.valueType, kind.field, what)
				term.Feature = fmt.Sprint("test.feature", len(object.Spec.Rules))
				kind.add(features, term.Feature, name, value)
				object.Spec.Rules = append(object.Spec.Rules, nfd.Rule{
					Name: label, MatchFeatures: nfd.FeatureMatcher{term}, Labels: map[string]string{label: "true"},
				})
				if matches {
					want[label] = "true"
				}
			}
			try("missing", byValue, "other", "1", tc.op == nfd.MatchDoesNotExist)
			accepted := strings.Fields(tc.accepts)
			for _, sample := range slices.Concat(accepted, strings.Fields(tc.rejects)) {
				matches := slices.Contains(accepted, sample)
				try("name-"+sample, byName, sample, "", matches)
				// A flag has no value, so only Exists is true of one that is there.
				try("value-"+sample, byValue, "element", sample, matches && (kind.hasValues || tc.op == nfd.MatchExists))
			}
		}
	}
	data, err := json.Marshal(object)
	testenv.Require(t, err)
	file := filepath.Join(t.TempDir(), "operators.json")
	testenv.Require(t, os.WriteFile(file, data, 0o600))
	hosts := map[string]nfd.NodeFeatureSpec{"node": {Features: *features}}
	newCluster(t).conforms(file, hosts, map[string]published{"node": {Labels: want}})
}

// TestConformanceCoversTheAPI fails if NFD's API has an operator, a type of feature or a field of a rule that the
// conformance tests do not use.
func TestConformanceCoversTheAPI(t *testing.T) {
	for _, op := range operatorsInCRD(t) {
		valueTypes := []nfd.ValueType{nfd.TypeEmpty}
		if strings.HasPrefix(op, "G") || strings.HasPrefix(op, "L") { // Gt, Le, GtLt and the other comparisons
			valueTypes = append(valueTypes, nfd.TypeVersion)
		}
		for _, valueType := range valueTypes {
			if !slices.ContainsFunc(operatorCases, func(tc operatorCase) bool { return string(tc.op) == op && tc.valueType == valueType }) {
				t.Errorf("no case has the operator %s with the type %q", op, valueType)
			}
		}
	}
	for field := range reflect.TypeFor[nfd.Features]().Fields() {
		if !slices.ContainsFunc(featureTypes, func(kind featureType) bool { return kind.field == field.Name }) {
			t.Errorf("no operator is tried on %s", field.Name)
		}
	}
	var all []nfd.Rule
	for _, file := range glob(t, ownSet, "rules/*.yaml") {
		for _, object := range documents[nfd.NodeFeatureRule](t, file) {
			all = append(all, object.Spec.Rules...)
		}
	}
	for field := range reflect.TypeFor[nfd.Rule]().Fields() {
		if !slices.ContainsFunc(all, func(rule nfd.Rule) bool { return !reflect.ValueOf(rule).FieldByIndex(field.Index).IsZero() }) {
			t.Errorf("no rule in %s has %s", ownSet, field.Name)
		}
	}
}

// operatorsInCRD returns the values that the chart's NodeFeatureRule CRD allows for op.
func operatorsInCRD(t *testing.T) []string {
	t.Helper()
	root, err := testenv.Path()
	testenv.Require(t, err)
	crd := documents[map[string]any](t, glob(t, root, "deployment/helm/nodefit/files/crds/nfd.k8s-sigs.io_nodefeaturerules.yaml")[0])[0]
	versions, _, err := unstructured.NestedSlice(crd, "spec", "versions")
	testenv.Require(t, err)
	const path = "schema.openAPIV3Schema.properties.spec.properties.rules.items.properties.matchFeatures.items.properties.matchName.properties.op.enum"
	operators, _, err := unstructured.NestedStringSlice(versions[0].(map[string]any), strings.Split(path, ".")...)
	if len(operators) == 0 {
		t.Fatalf("the CRD lists no operators: %v", err)
	}
	return operators
}
