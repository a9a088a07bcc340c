package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/nodefit/nodefit/controller/cli/internal/jsonyaml"
	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/internal/version"
)

// app holds the streams and global flags that all commands share.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	yaml           jsonyaml.Converter

	kube *genericclioptions.ConfigFlags
	// namespace and instance select the installation, for when there are several or the user may not list them.
	namespace, instance string
}

// loadKubeconfigOnce makes kubectl's flags keep the kubeconfig that they have loaded.
const loadKubeconfigOnce = true

// Reading returns the program's main function, which reads its standard input from stdin. args must
// not include the program's name.
func Reading(stdin io.Reader) func(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	return func(ctx context.Context, args []string, stdout, stderr io.Writer) error {
		a := &app{stdin: stdin, stdout: stdout, stderr: stderr, kube: genericclioptions.NewConfigFlags(loadKubeconfigOnce)}
		root := a.root()
		// Never pass nil, for which cobra would read os.Args.
		root.SetArgs(append([]string{}, args...))
		// An error that comes before the command begins is a mistake on the command line.
		began := false
		root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
			err := cmd.ValidateRequiredFlags() // cobra would check these only after this hook.
			began = err == nil
			return err
		}
		err := root.ExecuteContext(ctx)
		if err != nil && !began {
			return program.UsageError{Err: err}
		}
		return err
	}
}

// Command returns the tree of commands, for the manual's reference.
func Command() *cobra.Command {
	return (&app{kube: genericclioptions.NewConfigFlags(loadKubeconfigOnce)}).root()
}

const rootHelp = `Show what nodefit has done and would do, and why.

  - It takes kubectl's own flags. Where there are several installations, or you may not list Deployments,
    --nodefit-namespace and --instance pick one.
  - -f takes YAML or JSON: a file, a directory's .yaml, .yml and .json files, or - for standard input.
  - -o wide shows all columns, and shortens no list. Scripts should use -o json or -o yaml, whose fields are
    stable.
  - Warnings and progress go to standard error. NO_COLOR turns colour off.
  - It exits with 1 if it fails or finds a fault, and with 2 for a mistake on the command line.`

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-nodefit",
		Short:         "Show what nodefit has done and would do, and why",
		Long:          rootHelp,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl nodefit"},
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("kubectl-nodefit {{.Version}}\n")
	root.AddCommand(
		a.hardwareCommand(), a.devicesCommand(), a.featuresCommand(), a.topologyCommand(), a.suggestCommand(), a.autoscalerCommand(),
		a.adoptCommand(), a.validateCommand(), a.importCommand(), a.rulesCommand(), a.planCommand(), a.explainCommand(),
		a.cordonCommand(), a.uncordonCommand(), a.restartCommand(), a.pruneCommand(), a.doctorCommand(),
	)

	flags := root.PersistentFlags()
	a.kube.AddFlags(flags)
	flags.StringVar(&a.namespace, "nodefit-namespace", "", "The namespace of the installation; by default, where its controller is found, else nodefit")
	flags.StringVar(&a.instance, "instance", "", "The instance name of the installation, if it has one")
	return root
}
