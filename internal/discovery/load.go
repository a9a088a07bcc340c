package discovery

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/suggest"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Load reads a file of settings over the defaults. For an empty file, which may still be being written, the error wraps
// [yamlfile.ErrEmpty].
func Load(file string) (*Config, error) {
	documents, err := yamlfile.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 { // The file is not empty, but has only comments or blank lines.
		return Default(), nil
	}
	if len(documents) > 1 {
		return nil, documents[1].Refuse("", "the settings must be one YAML document, and a second starts here")
	}
	return Decode(documents[0])
}

// Decode returns the settings in a document.
func Decode(document *yamlfile.Document) (*Config, error) {
	config := Default()
	if err := document.Decode(config); err != nil {
		return nil, err
	}
	var errs []error
	for _, f := range config.faults() {
		errs = append(errs, document.Refuse(f.field, f.reason))
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	if core := &config.Core; core.Sources != nil { // core.sources is the older way to set both lists.
		core.FeatureSources = core.Sources
		core.LabelSources = core.Sources
		core.Sources = nil
	}
	config.Sources.Custom = nil // Validation allows only an empty list here.
	// Use the default for an empty list of label fields, which would give every device the same label.
	if len(config.Sources.PCI.DeviceLabelFields) == 0 {
		config.Sources.PCI.DeviceLabelFields = Default().Sources.PCI.DeviceLabelFields
	}
	if len(config.Sources.USB.DeviceLabelFields) == 0 {
		config.Sources.USB.DeviceLabelFields = Default().Sources.USB.DeviceLabelFields
	}
	return config, nil
}

// Validate says what is wrong with settings that did not come from [Load] or [Decode].
func (c *Config) Validate() error {
	var errs []error
	for _, f := range c.faults() {
		errs = append(errs, errors.New(f.field+": "+f.reason))
	}
	return errors.Join(errs...)
}

// A fault is what is wrong with one setting.
type fault struct{ field, reason string }

type faults []fault

func (found *faults) add(field, reason string) { *found = append(*found, fault{field, reason}) }

// addEach checks the values of a list. check returns what is wrong with one, or "".
func (found *faults) addEach(field string, values []string, check func(value string) string) {
	for i, value := range values {
		if reason := check(value); reason != "" {
			found.add(fmt.Sprintf("%s[%d]", field, i), reason)
		}
	}
}

func (c *Config) faults() (found faults) {
	found.addEach("core.featureSources", c.Core.FeatureSources, sourceFault)
	found.addEach("core.labelSources", c.Core.LabelSources, sourceFault)
	found.addEach("core.sources", c.Core.Sources, sourceFault)
	found.addEach("core.noPublishFeatures", c.Core.NoPublishFeatures, patternFault)
	if _, err := regexp.Compile(c.Core.LabelWhiteList); err != nil {
		found.add("core.labelWhiteList",
			fmt.Sprintf("is not a regular expression: %.200q", strings.TrimPrefix(err.Error(), "error parsing regexp: ")))
	}
	if file := c.Sources.Kernel.KconfigFile; file != "" && !path.IsAbs(file) {
		found.add("sources.kernel.kconfigFile", "must be an absolute path on the host")
	}
	found.addEach("sources.kernel.configOpts", c.Sources.Kernel.ConfigOpts, optionFault)
	found.addEach("sources.pci.deviceClassWhitelist", c.Sources.PCI.DeviceClassWhitelist, classFault(4 /* digits */))
	found.addEach("sources.pci.deviceLabelFields", c.Sources.PCI.DeviceLabelFields, oneOf(PCILabelFields()))
	found.addEach("sources.usb.deviceClassWhitelist", c.Sources.USB.DeviceClassWhitelist, classFault(2 /* digits */))
	found.addEach("sources.usb.deviceLabelFields", c.Sources.USB.DeviceLabelFields, oneOf(USBLabelFields()))
	if len(c.Sources.Custom) > 0 {
		found.add("sources.custom", "the plugin evaluates no rules; put these under spec.rules of a NodeFeatureRule")
	}
	return found
}

// oneOf returns a check for addEach that accepts only the known words.
func oneOf(known []string) func(string) string {
	return func(word string) string {
		if slices.Contains(known, word) {
			return ""
		}
		return fmt.Sprintf("%.64q is not one of %s%s", word, strings.Join(known, ", "), suggest.DidYouMean(word, known))
	}
}

// sourceFault checks an item of a list of sources, such as all, cpu or -usb.
func sourceFault(entry string) string {
	if entry == all || entry == "-fake" { // Accept -fake: it turns off nfd-worker's source of test data, which nodefit lacks.
		return ""
	}
	return oneOf(SourceNames())(strings.TrimPrefix(entry, "-"))
}

// patternFault checks an item of core.noPublishFeatures, such as pci.device or pci.*.
func patternFault(pattern string) string {
	prefix, hasStar := strings.CutSuffix(pattern, "*")
	source, _, dotted := strings.Cut(prefix, ".")
	switch {
	case strings.Contains(prefix, "*") || (!hasStar && !dotted):
		return fmt.Sprintf("%.64q must be a feature such as pci.device, or the start of one and a *", pattern)
	case dotted:
		return oneOf(SourceNames())(source)
	}
	return ""
}

func optionFault(option string) string {
	if strings.HasPrefix(option, "CONFIG_") {
		return fmt.Sprintf("%.64q must be written without CONFIG_", option)
	}
	return ""
}

// classFault returns a check for the start of a PCI or USB class code, which may have up to the given number of hex digits.
func classFault(digits int) func(string) string {
	return func(class string) string {
		if len(class) > digits || strings.Trim(class, "0123456789abcdefABCDEF") != "" {
			return fmt.Sprintf("%.64q must be up to %d hex digits, without 0x", class, digits)
		}
		return ""
	}
}
