package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodefit/nodefit/controller/cli/internal/validate"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/internal/program"
)

const (
	typeManifests        = "manifests"
	typeControllerConfig = "controller-config"
	typePluginConfig     = "plugin-config"
)

// validation holds the flags of validate.
type validation struct {
	files            *files
	output           *format
	fileType, config string
	features         []string
	strict           bool
}

const validateHelp = `Check DevicePolicies, HostSetups, NodeAgents, NodeFeatureRules and config files, with no cluster.

It applies the CRDs' own schemas and CEL rules, and the programs' own checks. It names and skips other
projects' kinds. It exits with 1 on an error, or if there is no object to check.

An error is what an API server or a program would refuse. A warning, which fails only under --strict, is a
likely mistake:

  - something that can never match, such as the attribute vendorId (write vendor) or the ID 0x1AF4 (write 1af4);
  - a name that is used twice;
  - a setting with no effect;
  - an ID without quotes.

Rules of nfd.openshift.io are checked too, though nodefit does not act on that group.

Declare a third party's features with --feature, or with its NodeFeature among the files. For what depends on
a node, such as allowed paths or a template's output, use plan.`

func (a *app) validateCommand() *cobra.Command {
	var v validation
	types := []string{typeManifests, typeControllerConfig, typePluginConfig}
	cmd := &cobra.Command{
		Use:   "validate -f FILE",
		Short: "Check policies, host setups, agents, rules and config files, with no cluster",
		Long:  validateHelp,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !slices.Contains(types, v.fileType) {
				return program.UsageError{Err: fmt.Errorf("--type must be one of %s, not %q", strings.Join(types, ", "), v.fileType)}
			}
			return a.validate(cmd.Context(), &v)
		},
	}
	v.files = addFileFlags(cmd, "What to check")
	v.output = addOutputFlag(cmd)
	cmd.Flags().StringVar(&v.fileType, "type", typeManifests, "What the files are: "+strings.Join(types, ", "))
	cmd.Flags().StringVar(&v.config, "config", "", "The controller's config file, which says what rules may put on a Node")
	cmd.Flags().StringSliceVar(&v.features, "feature", nil,
		"A feature that a third party supplies, such as vendor.card or 'vendor.*'; repeat for more")
	cmd.Flags().BoolVar(&v.strict, "strict", false, "Fail on warnings too")
	_ = cmd.MarkFlagRequired("filename") // It fails only for an undefined flag.
	_ = cmd.RegisterFlagCompletionFunc("type", cobra.FixedCompletions(types, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) validate(ctx context.Context, v *validation) (err error) {
	options := validate.Options{Features: v.features}
	if v.config != "" {
		options.Config, err = config.Load(v.config)
		if err != nil {
			return err
		}
	}
	report := validate.Report{Findings: []validate.Finding{}} // With no findings, JSON output has [] and not null.
	documents, err := a.read(v.files)
	if err != nil {
		report.Fail(err) // Go on to check the files that could be read.
	}
	switch v.fileType {
	case typeControllerConfig:
		report.ControllerConfigs(documents)
	case typePluginConfig:
		report.PluginConfigs(documents)
	default:
		report.Manifests(ctx, documents, options)
	}
	if v.fileType == typeManifests && report.Checked == 0 && report.Errors == 0 {
		report.Fail(errors.New("nothing to validate: there is no object of nodefit's kinds, and a config file needs --type"))
	}

	if err := a.print(v.output, report, func(p *page) { describeValidation(p, &report) }); err != nil {
		return err
	}
	if report.Errors > 0 || (v.strict && report.Warnings > 0) {
		return errors.New("validation failed")
	}
	return nil
}

func describeValidation(p *page, report *validate.Report) {
	for _, object := range report.SkippedObjects {
		p.line(plain, "%s", object)
	}
	for _, note := range report.Notes {
		p.line(plain, "note: %s", note)
	}
	for _, finding := range report.Findings {
		tint := notable
		if finding.Severity == validate.Error {
			tint = bad
		}
		p.line(tint, "%s", finding)
	}
	p.line(plain, "Checked: %d. Skipped, of other kinds: %d. Errors: %d. Warnings: %d.",
		report.Checked, report.Skipped, report.Errors, report.Warnings)
}
