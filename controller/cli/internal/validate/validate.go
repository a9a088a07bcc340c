// Package validate checks files before they reach a cluster, with the same checks that nodefit's programs make.
package validate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/manifest"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Options supply facts about the cluster that are not in the files.
type Options struct {
	// Config is the controller's settings, or nil if they are not known.
	Config *config.Config
	// Features names the features that third parties supply. A trailing * matches any ending.
	Features []string
}

// object is a document of a kind that we read, with as much as could be decoded.
type object struct {
	*yamlfile.Document
	value runtime.Object
	// sent is the object as an API server would get it.
	sent map[string]any
	// decodeErrors name the fields that could not be decoded.
	decodeErrors []*yamlfile.Error
	// refused are the fields with a finding that would make an API server or a program refuse the object.
	refused []string
}

// checker checks objects, using what it has collected from all of them.
type checker struct {
	Options
	report *Report
	// advertisers maps a resource to the name of a policy that serves it.
	advertisers map[string]string
	// firstSeen maps an object's API version, kind, namespace and name to the place where the object was first seen.
	firstSeen map[string]*yamlfile.Error
	// features lists every feature that rules may name.
	features []string
	// declared marks the flags and attributes that the NodeFeatures among the files have.
	declared map[element]bool
}

// Manifests checks the objects of nodefit's kinds, and reports those of other kinds as skipped.
func (r *Report) Manifests(ctx context.Context, documents []*yamlfile.Document, options Options) {
	c := checker{Options: options, report: r, advertisers: map[string]string{}, firstSeen: map[string]*yamlfile.Error{}, declared: map[element]bool{}}
	c.features = slices.Concat(discovery.FeatureNames(), []string{"rule.matched"}, options.Features)
	var objects []*object
	for _, document := range documents {
		sent := asSent(document)
		value, err := decode(document)
		if errors.Is(err, manifest.ErrOtherKind) {
			r.skip(document)
			continue
		}
		r.Checked++
		r.Fail(err)
		if value != nil {
			objects = append(objects, &object{Document: document, value: value, sent: sent, decodeErrors: yamlfile.Faults(err)})
			c.collect(value)
		}
	}
	for _, o := range objects {
		c.check(ctx, o)
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
}

// isOpenShifts reports whether an object is of the API group in which OpenShift's build of NFD keeps the same kinds.
func isOpenShifts(document *yamlfile.Document) bool {
	return strings.HasPrefix(document.Text("apiVersion"), "nfd.openshift.io/")
}

// decode is [manifest.Decode], and takes OpenShift's rules and NodeFeatures too.
func decode(document *yamlfile.Document) (runtime.Object, error) {
	if !isOpenShifts(document) {
		return manifest.Decode(document)
	}
	var value runtime.Object
	switch document.Text("kind") {
	case "NodeFeatureRule":
		value = &nfd.NodeFeatureRule{}
	case "NodeFeature":
		value = &nfd.NodeFeature{}
	default:
		return manifest.Decode(document)
	}
	return value, document.Decode(value)
}

// collect notes what the checks of other objects need to know of this one.
func (c *checker) collect(value runtime.Object) {
	switch value := value.(type) {
	case *v1alpha1.DevicePolicy:
		c.advertisers[value.Spec.Resource(value.Name)] = value.Name
	case *nfd.NodeFeature:
		c.declare(&value.Spec.Features)
	}
}

// add adds a finding for a field, unless the field already has a decoding error. An Error also marks the field as refused.
func (c *checker) add(o *object, severity Severity, field, format string, args ...any) {
	if !slices.ContainsFunc(o.decodeErrors, func(f *yamlfile.Error) bool { return within(field, f.Field) }) {
		c.report.add(severity, o.Refuse(field, fmt.Sprintf(format, args...)))
	}
	if severity == Error {
		o.refused = append(o.refused, field)
	}
}

func (c *checker) note(o *object, field, format string, args ...any) {
	c.report.Notes = append(c.report.Notes, o.Refuse(field, fmt.Sprintf(format, args...)).Error())
}

func (c *checker) check(ctx context.Context, o *object) {
	var faults []policy.FieldError
	// An unquoted number or boolean is only a warning in the kinds that a node can also read from a file.
	unquotedSeverity, caveat := Error, ""
	switch value := o.value.(type) {
	case *v1alpha1.DevicePolicy:
		faults = policy.Validate(value.Name, &value.Spec)
		c.mounts(o, &value.Spec)
		c.cdiKinds(o, &value.Spec)
		unquotedSeverity, caveat = Warning, ", though the plugin reads it from a file as typed"
	case *v1alpha1.HostSetup:
		faults = setup.Validate(value.Name, &value.Spec)
		c.modules(o, &value.Spec)
		unquotedSeverity, caveat = Warning, ", though nodefit-setup reads it from a file as typed"
	case *v1alpha1.NodeAgent:
		faults = agent.Compile(value).Faults
	case *nfd.NodeFeatureRule:
		c.rules(o, value)
	}
	for _, fault := range faults {
		c.add(o, Error, fault.Field, "%s", fault.Reason)
	}
	for _, field := range o.Unquoted() {
		c.add(o, unquotedSeverity, field, "needs quotes: an API server gets a number or a boolean and refuses it%s", caveat)
		o.refused = append(o.refused, field) // Even after a mere warning, the schema's check must not report the field again.
	}
	if isOpenShifts(o.Document) {
		c.note(o, "apiVersion", "it is checked, but nodefit acts only on objects of %s", nfd.SchemeGroupVersion)
	}
	if meta, ok := o.value.(metav1.Object); ok {
		c.metadata(o, meta)
	}
	c.schema(ctx, o)
}

const nameField = "metadata.name"

// metadata checks an object's labels, annotations and name.
func (c *checker) metadata(o *object, meta metav1.Object) {
	inLabels := metavalidation.ValidateLabels(meta.GetLabels(), field.NewPath("metadata", "labels"))
	inAnnotations := apivalidation.ValidateAnnotations(meta.GetAnnotations(), field.NewPath("metadata", "annotations"))
	for _, fault := range slices.Concat(inLabels, inAnnotations) {
		c.add(o, Error, fault.Field, "%s", fault.ErrorBody())
	}
	if !slices.Contains(o.refused, nameField) {
		c.name(o, meta)
	}
}

// name checks an object's name, and warns if an earlier object has the same identity.
func (c *checker) name(o *object, meta metav1.Object) {
	name := meta.GetName()
	kind := o.Text("kind")
	namespace := ""
	if kind == "NodeFeature" || isOpenShifts(o.Document) { // The API server drops the namespace of the other kinds.
		namespace = meta.GetNamespace()
	}
	key := o.Text("apiVersion") + "/" + kind + "/" + namespace + "/" + name
	switch {
	case name == "":
		if meta.GetGenerateName() == "" {
			c.add(o, Error, nameField, "is required")
		}
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		c.add(o, Error, nameField, "%.80q must be lower-case letters, digits, '-' and '.', with a letter or digit at each end", name)
	case c.firstSeen[key] != nil:
		c.add(o, Warning, nameField, "%s %s is also at %s:%d, and one would replace the other", kind, name, c.firstSeen[key].File, c.firstSeen[key].Line)
	default:
		c.firstSeen[key] = o.Refuse(nameField, "") // Only the file and line are used. Nothing is reported.
	}
}

// ControllerConfigs checks config files of the controller.
func (r *Report) ControllerConfigs(documents []*yamlfile.Document) {
	r.configs(documents, func(document *yamlfile.Document) error {
		c, err := config.Decode(document)
		if err == nil {
			for _, key := range c.Ineffective() {
				r.add(Warning, document.Refuse(key, "has no effect"))
			}
		}
		return err
	})
}

// PluginConfigs checks config files of the plugin.
func (r *Report) PluginConfigs(documents []*yamlfile.Document) {
	r.configs(documents, func(document *yamlfile.Document) error {
		_, err := discovery.Decode(document)
		return err
	})
}

// configs runs check on each config file, and reports a second document in a file and values that need quotes.
func (r *Report) configs(documents []*yamlfile.Document, check func(*yamlfile.Document) error) {
	for i, document := range documents {
		if i > 0 && documents[i-1].File() == document.File() {
			r.Fail(document.Refuse("", "is a second document, and a config file has one"))
			continue
		}
		r.Checked++
		r.Fail(check(document))
		for _, field := range document.Unquoted() {
			r.add(Warning, document.Refuse(field, "needs quotes in a chart's values, where Helm reads a number or a boolean"))
		}
	}
}
