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

// object is a document of one of the kinds that nodefit reads. value has as much of it as could be decoded.
type object struct {
	document *yamlfile.Document
	value    runtime.Object
	// asJSON is the object as an API server would receive it.
	asJSON map[string]any
	// decodeErrors name the fields that could not be decoded.
	decodeErrors []*yamlfile.Error
	// refusedFields are the fields for which an API server or a program would refuse the object. Later checks do not report them again.
	refusedFields []string
}

// checker checks objects, using what it has collected from all of them.
type checker struct {
	options Options
	report  *Report
	// advertisers maps a resource to the name of a policy that serves it.
	advertisers map[string]string
	// firstSeen maps an object's API version, kind, namespace and name to the place where the object was first seen. The Error serves
	// only to hold that file and line.
	firstSeen map[string]*yamlfile.Error
	// features lists every feature that rules may name.
	features []string
	// declared marks the flags and attributes that the NodeFeatures among the files have.
	declared map[element]bool
}

// Manifests checks the objects of nodefit's kinds, and reports those of other kinds as skipped.
func (r *Report) Manifests(ctx context.Context, documents []*yamlfile.Document, options Options) {
	c := checker{
		options:     options,
		report:      r,
		advertisers: map[string]string{},
		firstSeen:   map[string]*yamlfile.Error{},
		features:    slices.Concat(discovery.FeatureNames(), []string{"rule.matched"}, options.Features),
		declared:    map[element]bool{},
	}
	// Decode every object before checking any, because a rule is checked against the policies and NodeFeatures in all the files.
	var objects []*object
	for _, document := range documents {
		sent := asJSON(document)
		value, err := decode(document)
		if errors.Is(err, manifest.ErrOtherKind) {
			r.skip(document)
			continue
		}
		r.Checked++
		r.Fail(err) // A nil error adds no finding.
		if value != nil {
			objects = append(objects, &object{document: document, value: value, asJSON: sent, decodeErrors: yamlfile.Faults(err)})
			c.collect(value)
		}
	}
	for _, o := range objects {
		c.check(ctx, o)
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
}

// isOpenShiftNFD reports whether an object belongs to OpenShift's build of Node Feature Discovery, which has the same kinds
// in an API group of its own.
func isOpenShiftNFD(document *yamlfile.Document) bool {
	return strings.HasPrefix(document.Text("apiVersion"), "nfd.openshift.io/")
}

// decode is like [manifest.Decode], but also accepts OpenShift's NodeFeatureRules and NodeFeatures.
func decode(document *yamlfile.Document) (runtime.Object, error) {
	if !isOpenShiftNFD(document) {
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

// collect records what the checks of rules need to know about an object: a policy's resource, or a NodeFeature's features.
func (c *checker) collect(value runtime.Object) {
	switch value := value.(type) {
	case *v1alpha1.DevicePolicy:
		c.advertisers[value.Spec.Resource(value.Name)] = value.Name
	case *nfd.NodeFeature:
		c.declare(&value.Spec.Features)
	}
}

// check runs the checks for the object's kind, and then those that all kinds share. The CRD's schema comes last, because its
// messages are the least specific.
func (c *checker) check(ctx context.Context, o *object) {
	var faults []policy.FieldError
	// An API server refuses a text field that YAML reads as a number or a boolean, such as an unquoted 1234. A node can also read
	// DevicePolicies and HostSetups from files, where that does no harm, so for those two kinds it is only a warning.
	unquotedSeverity, caveat := Error, ""
	switch value := o.value.(type) {
	case *v1alpha1.DevicePolicy:
		faults = policy.Validate(value.Name, &value.Spec)
		c.checkMounts(o, &value.Spec)
		c.noteCDIKinds(o, &value.Spec)
		unquotedSeverity, caveat = Warning, ", though the plugin reads it from a file as typed"
	case *v1alpha1.HostSetup:
		faults = setup.Validate(value.Name, &value.Spec)
		c.noteModules(o, &value.Spec)
		unquotedSeverity, caveat = Warning, ", though nodefit-setup reads it from a file as typed"
	case *v1alpha1.NodeAgent:
		faults = agent.Compile(value).Faults
	case *nfd.NodeFeatureRule:
		c.checkRules(o, value)
	}
	for _, fault := range faults {
		c.add(o, Error, fault.Field, "%s", fault.Reason)
	}
	for _, field := range o.document.Unquoted() {
		c.add(o, unquotedSeverity, field, "needs quotes: an API server gets a number or a boolean and refuses it%s", caveat)
		o.refusedFields = append(o.refusedFields, field) // Even after a mere warning, the schema's check must not report the field again.
	}
	if isOpenShiftNFD(o.document) {
		c.note(o, "apiVersion", "it is checked, but nodefit acts only on objects of %s", nfd.SchemeGroupVersion)
	}
	if meta, ok := o.value.(metav1.Object); ok {
		c.checkMetadata(o, meta)
	}
	c.checkSchema(ctx, o)
}

const nameField = "metadata.name"

// checkMetadata checks an object's labels, annotations and name.
func (c *checker) checkMetadata(o *object, meta metav1.Object) {
	inLabels := metavalidation.ValidateLabels(meta.GetLabels(), field.NewPath("metadata", "labels"))
	inAnnotations := apivalidation.ValidateAnnotations(meta.GetAnnotations(), field.NewPath("metadata", "annotations"))
	for _, fault := range slices.Concat(inLabels, inAnnotations) {
		c.add(o, Error, fault.Field, "%s", fault.ErrorBody())
	}
	if !slices.Contains(o.refusedFields, nameField) { // The checks for the object's kind may have refused the name already.
		c.checkName(o, meta)
	}
}

// checkName checks an object's name, and warns if an earlier object has the same identity.
func (c *checker) checkName(o *object, meta metav1.Object) {
	name := meta.GetName()
	kind := o.document.Text("kind")
	namespace := ""
	if kind == "NodeFeature" || isOpenShiftNFD(o.document) { // The API server drops the namespace of the other kinds.
		namespace = meta.GetNamespace()
	}
	key := o.document.Text("apiVersion") + "/" + kind + "/" + namespace + "/" + name
	switch {
	case name == "":
		if meta.GetGenerateName() == "" {
			c.add(o, Error, nameField, "is required")
		}
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		c.add(o, Error, nameField, "%.80q must be lower-case letters, digits, '-' and '.', with a letter or digit at each end", name)
	case c.firstSeen[key] != nil:
		first := c.firstSeen[key]
		c.add(o, Warning, nameField, "%s %s is also at %s:%d, and one would replace the other", kind, name, first.File, first.Line)
	default:
		c.firstSeen[key] = o.document.Refuse(nameField, "") // Refuse only makes an error with the field's line. It reports nothing.
	}
}

// add adds a finding for a field, unless the field already has a decoding error. An Error also marks the field as refused.
func (c *checker) add(o *object, severity Severity, field, format string, args ...any) {
	hasDecodeError := slices.ContainsFunc(o.decodeErrors, func(f *yamlfile.Error) bool { return within(field, f.Field) })
	if !hasDecodeError {
		c.report.add(severity, o.document.Refuse(field, fmt.Sprintf(format, args...)))
	}
	if severity == Error {
		o.refusedFields = append(o.refusedFields, field)
	}
}

// note tells the user something about a field that is not a fault.
func (c *checker) note(o *object, field, format string, args ...any) {
	c.report.Notes = append(c.report.Notes, o.document.Refuse(field, fmt.Sprintf(format, args...)).Error())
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
