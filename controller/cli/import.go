package cli

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodefit/nodefit/controller/cli/internal/migrate"
	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

const importHelp = `Translate the settings of a tool that nodefit replaces, with no cluster.

-f takes the tool's config files, ConfigMaps, workloads, Helm values, HelmReleases, Applications and
operator's policies, as manifests or inside a ConfigMap. --domain is required where the files give no domain.
It replaces theirs, except a resource's own resourcePrefix. On standard error:

  - "Warning:" is for what works a little differently, or has no setting of the tool. The output is whole.
  - "Not carried over:" is for what was left out, or needs an edit. The rest is printed, and the exit code is
    1.
  - Any other error means that the input is faulty. Nothing is printed, and the exit code is 1.`

func (a *app) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import TOOL -f FILE",
		Short: "Translate the settings of a tool that nodefit replaces, with no cluster",
		Long:  importHelp,
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return program.UsageError{Err: errors.New("name the tool: generic-device-plugin, smarter-device-manager, sriov, rdma or nfd")}
		},
	}
	cmd.AddCommand(
		a.importPoliciesCommand(policyImporter{
			name:       "generic-device-plugin",
			short:      "Print DevicePolicies for the resources of generic-device-plugin",
			domainHelp: "as in its --domain",
			convert:    migrate.GenericDevicePlugin,
		}),
		a.importPoliciesCommand(policyImporter{
			name:       "sriov",
			short:      "Print DevicePolicies and HostSetups for the SR-IOV device plugin or network operator",
			domainHelp: "as in its --resource-prefix",
			convert:    migrate.SRIOV,
		}),
		a.importPoliciesCommand(policyImporter{
			name:       "rdma",
			short:      "Print DevicePolicies for the resources of the RDMA shared device plugin",
			domainHelp: "in place of rdma",
			convert:    migrate.RDMA,
		}),
		a.importPoliciesCommand(policyImporter{
			name:       "smarter-device-manager",
			short:      "Print DevicePolicies for the resources of smarter-device-manager",
			domainHelp: "in place of smarter-devices",
			convert:    migrate.SmarterDeviceManager,
		}),
		a.importNFDCommand(),
	)
	return cmd
}

// policyImporter describes the subcommand for a device plugin, whose settings become DevicePolicies.
type policyImporter struct {
	name, short string
	// domainHelp ends the help text of --domain.
	domainHelp string
	convert    func(documents []*yamlfile.Document, domain string) (migrate.Devices, []migrate.Note, error)
}

func (a *app) importPoliciesCommand(tool policyImporter) *cobra.Command {
	var domain string
	cmd := a.importerCommand(tool.name, tool.short, func(documents []*yamlfile.Document, output *format) error {
		devices, notes, err := tool.convert(documents, domain)
		if err == nil {
			err = a.printManifests(output, append(asItems(devices.HostSetups), asItems(devices.Policies)...))
		}
		if len(devices.HostSetups) > 0 {
			a.warn("a HostSetup is applied only if the chart has setup.enabled=true")
		}
		return a.finishImport(notes, err)
	})
	cmd.Flags().StringVar(&domain, "domain", "", "The domain of the resources' names, "+tool.domainHelp)
	return cmd
}

func (a *app) importNFDCommand() *cobra.Command {
	var wantRules bool
	const short = "Print the chart's values for Node Feature Discovery's settings"
	cmd := a.importerCommand("nfd", short, func(documents []*yamlfile.Document, output *format) error {
		values, rules, notes, err := migrate.NFD(documents)
		switch {
		case err != nil: // Print only the notes.
		case wantRules:
			err = a.printManifests(output, asItems(rules))
			if !reflect.ValueOf(values).IsZero() {
				a.warn("the other settings become the chart's values, which are printed without --rules")
			}
		default:
			err = a.printData(output, values)
			if len(rules) > 0 {
				a.warn("the rules in sources.custom and custom.d become a NodeFeatureRule, which --rules prints")
			}
		}
		return a.finishImport(notes, err)
	})
	cmd.Flags().BoolVar(&wantRules, "rules", false, "Print the NodeFeatureRule for nfd-worker's sources.custom and custom.d instead")
	return cmd
}

// importerCommand returns the command for one tool, which prints YAML unless it is asked for JSON.
func (a *app) importerCommand(name, short string, run func([]*yamlfile.Document, *format) error) *cobra.Command {
	cmd := &cobra.Command{Use: name + " -f FILE", Short: short, Args: cobra.NoArgs}
	files := addFileFlags(cmd, "Its config files, ConfigMaps, workloads, HelmReleases and Applications")
	output := addOutputFlag(cmd)
	files.isImport = true                // An import also reads a directory's .conf files, and warns of the files that it skips.
	_ = cmd.MarkFlagRequired("filename") // It fails only for an undefined flag.
	cmd.RunE = func(*cobra.Command, []string) error {
		documents, err := a.read(files)
		if err != nil {
			return printable(err)
		}
		if *output != "json" {
			*output = "yaml"
		}
		return printable(run(documents, output))
	}
	return cmd
}

// finishImport prints an import's notes. It returns err or, failing that, an error if any setting could not be carried over.
func (a *app) finishImport(notes []migrate.Note, err error) error {
	for _, note := range notes {
		if note.Lost {
			fmt.Fprintln(a.stderr, "Not carried over:", text.Printable(note.Error.Error()))
		} else {
			a.warn("%v", note.Error)
		}
	}
	if err == nil && slices.ContainsFunc(notes, func(n migrate.Note) bool { return n.Lost }) {
		return errors.New("the output is incomplete")
	}
	return err
}

// asItems returns manifests as the items of a List, which may be of several kinds.
func asItems[Spec any](manifests []migrate.Manifest[Spec]) []any {
	items := make([]any, len(manifests))
	for i, manifest := range manifests {
		items[i] = manifest
	}
	return items
}

// printManifests writes YAML documents, or a List in JSON.
func (a *app) printManifests(output *format, manifests []any) error {
	if *output == "json" {
		return a.printData(output, struct {
			APIVersion string `json:"apiVersion"`
			Kind       string `json:"kind"`
			Items      []any  `json:"items"`
		}{"v1", "List", manifests})
	}
	for _, manifest := range manifests {
		fmt.Fprintln(a.stdout, "---") // If this fails, the next write reports the error.
		if err := a.printData(output, manifest); err != nil {
			return err
		}
	}
	return nil
}

// printable escapes control characters in each error that err joins, since errors may quote the user's files.
func printable(err error) error {
	var errs []error
	for _, fault := range yamlfile.Faults(err) {
		errs = append(errs, errors.New(text.Printable(fault.Error())))
	}
	return errors.Join(errs...)
}
