package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/controller/cli/internal/adopt"
	"github.com/nodefit/nodefit/internal/program"
)

type adoptOptions struct {
	files   *files
	output  *format
	node    string
	offline bool
	timeout time.Duration
}

const adoptHelp = `Write DevicePolicies for a workload's hostPath devices, and the workload without them and without privileged.

It takes any of Kubernetes' own kinds of workload, and changes nothing. It prints only the policies and the
workloads that change, as a List with -o json. See docs/adopt.md.`

func (a *app) adoptCommand() *cobra.Command {
	var o adoptOptions
	cmd := &cobra.Command{
		Use:   "adopt (KIND/NAME | -f FILE)",
		Short: "Write DevicePolicies for a workload's hostPath devices, and the workload without them and without privileged",
		Long:  adoptHelp,
		Example: "  kubectl nodefit adopt deployment/zigbee2mqtt > adopted.yaml\n" +
			"  helm template frigate ./frigate | kubectl nodefit adopt -f -",
		Args:              func(_ *cobra.Command, args []string) error { return o.check(args) },
		ValidArgsFunction: a.completeWorkload,
		RunE:              func(cmd *cobra.Command, args []string) error { return printable(a.adopt(cmd.Context(), &o, args)) },
	}
	o.files = addFileFlags(cmd, "Manifests with the workloads")
	o.output = addOutputFlag(cmd)
	cmd.Flags().StringVar(&o.node, "node", "", "The node that has the hardware; by default, where the workload runs or could")
	cmd.Flags().BoolVar(&o.offline, "offline", false, "Ask no node, so that the policies name paths and not hardware; with -f, use no cluster")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 30*time.Second, "How long nodes have to answer")
	_ = cmd.RegisterFlagCompletionFunc("node", a.complete(nodeKind)) // It fails only for an undefined flag.
	return cmd
}

func (o *adoptOptions) check(args []string) error {
	hasFiles := len(o.files.names) > 0
	hasArgs := len(args) > 0
	switch {
	case o.offline && o.node != "":
		return errors.New("--offline asks no node, so it does not go with --node")
	case hasFiles == hasArgs: // both, or neither
		return errors.New("give either KIND/NAME, such as deployment/zigbee2mqtt, or -f FILE")
	case hasFiles:
		return nil
	}
	_, _, err := parseWorkload(args)
	return err
}

// adopt reads the workloads, from files or from the cluster, and prints them with the policies that they need. Unless it is offline, it
// makes a survey, which asks the nodes what hardware is behind each host path. o.check has made sure that there are either files or args.
func (a *app) adopt(ctx context.Context, o *adoptOptions, args []string) error {
	workloads, err := a.workloadsIn(o.files)
	if err != nil {
		return err
	}
	fromFiles := len(args) == 0
	if fromFiles && !o.offline && !a.hasCluster() {
		if o.node != "" {
			return program.UsageError{Err: errors.New("--node needs a cluster, and there is no kubeconfig")}
		}
		a.warn("there is no kubeconfig, so no node is asked what the paths are")
		o.offline = true
	}
	if fromFiles && o.offline { // No cluster is needed at all.
		return a.adoptAll(ctx, workloads, nil, o.output)
	}

	c, err := a.connect()
	if err != nil {
		return err
	}
	if fromFiles {
		err = addLive(ctx, c, workloads)
	} else {
		workloads, err = a.workloadNamed(ctx, c, args)
	}
	if err != nil {
		return err
	}
	if o.offline { // The workload was read from the cluster, but no node is asked.
		return a.adoptAll(ctx, workloads, nil, o.output)
	}
	nodeSurvey, err := a.newSurvey(ctx, c, o)
	if err != nil {
		return err
	}
	return a.adoptAll(ctx, workloads, nodeSurvey, o.output)
}

// adoptAll prints the new policies and the changed workloads. It prints none of them if any workload cannot be adopted.
// nodeSurvey is nil if no node is to be asked.
func (a *app) adoptAll(ctx context.Context, workloads []*adopt.Workload, nodeSurvey *survey, output *format) error {
	var adopter adopt.Adopter
	var manifests []any
	for _, w := range workloads {
		var adoption *adopt.Adoption
		var err error
		if nodeSurvey == nil {
			adoption, err = adopter.Adopt(w, adopt.Placement{}) // The zero Placement knows of no node.
		} else {
			adoption, err = nodeSurvey.adopt(ctx, &adopter, w)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", w, err)
		}
		for _, note := range adoption.Notes {
			a.warn("%s: %s", w, note)
		}
		// kubectl apply removes only the fields that an earlier apply has set. Unchanged is the old manifest, if it must be applied first.
		if adoption.Unchanged != nil {
			manifests = append(manifests, adoption.Unchanged.Object)
		}
		if adoption.Object != nil { // This is the new manifest. A workload with no device gets none.
			manifests = append(manifests, adoption.Object.Object)
		}
	}
	if len(manifests) == 0 {
		return errors.New("found no workload that mounts a device of the host, or is privileged and names one")
	}
	var policies []any
	for _, p := range adopter.Policies {
		policies = append(policies, p)
	}
	if *output != "json" { // Manifests have no table form.
		*output = "yaml"
	}
	return a.printManifests(output, append(policies, manifests...))
}

// hasCluster reports whether a kubeconfig, --server or a pod's environment names a cluster.
func (a *app) hasCluster() bool {
	config, err := a.kube.ToRawKubeConfigLoader().RawConfig()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return true // Connecting will say what is wrong with the kubeconfig.
	}
	isInPod := err == nil && os.Getenv("KUBERNETES_SERVICE_HOST") != ""
	return len(config.Clusters) > 0 || *a.kube.APIServer != "" || isInPod
}

func (a *app) workloadsIn(f *files) ([]*adopt.Workload, error) {
	documents, err := a.read(f)
	if err != nil {
		return nil, err
	}
	workloads, notes, err := adopt.Read(documents)
	for _, note := range notes {
		a.warn("%s", note)
	}
	return workloads, err
}

// workloadNamed reads the workload that args name, or the workload that controls it, and returns it as a list of one.
func (a *app) workloadNamed(ctx context.Context, c *cluster, args []string) ([]*adopt.Workload, error) {
	kind, name, err := parseWorkload(args)
	if err != nil {
		return nil, err
	}
	object, err := getWorkload(ctx, c, kind, c.namespace, name)
	if err != nil {
		return nil, err
	}
	for range 2 { // The longest chains have two steps: Pod to ReplicaSet to Deployment, and Pod to Job to CronJob.
		owner := metav1.GetControllerOf(object)
		if owner == nil {
			break
		}
		ownerKind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
		if !slices.Contains(adopt.Kinds, ownerKind) {
			break
		}
		object, err = getWorkload(ctx, c, ownerKind, c.namespace, owner.Name)
		if err != nil {
			return nil, err
		}
	}
	w, err := adopt.FromCluster(object)
	if err == nil && object.GetKind() != kind.Kind {
		a.warn("adopting %s, which controls %s", w, name)
	}
	return []*adopt.Workload{w}, err
}

// addLive completes workloads that were read from files. It gives the current namespace to those that name none, and sets
// each workload's Live field to the cluster's copy of the object, if there is one.
func addLive(ctx context.Context, c *cluster, workloads []*adopt.Workload) (err error) {
	for _, w := range workloads {
		if w.Namespace == "" {
			w.Namespace = c.namespace
		}
		if w.Object.GetName() == "" { // An object with only a generateName cannot be looked up.
			continue
		}
		w.Live, err = getWorkload(ctx, c, w.Object.GroupVersionKind(), w.Namespace, w.Object.GetName())
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("look for %s in the cluster, which --offline does without: %w", w, err)
		}
	}
	return nil
}

func getWorkload(ctx context.Context, c *cluster, kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
		return nil, err
	}
	return object, nil
}

// shortKinds maps kubectl's short names to the kinds that they stand for.
var shortKinds = map[string]string{
	"deploy": "deployment", "sts": "statefulset", "ds": "daemonset", "rs": "replicaset", "cj": "cronjob", "rc": "replicationcontroller", "po": "pod",
}

// parseWorkload takes KIND/NAME or KIND NAME, with the kind spelled as for kubectl: deploy, deployments or deployment.apps.
// If only the name is bad, it returns the kind along with the error, which shell completion relies on.
func parseWorkload(args []string) (kind schema.GroupVersionKind, name string, err error) {
	given, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	word, group, _ := strings.Cut(strings.ToLower(given), ".")
	var kindNames []string
	for _, k := range adopt.Kinds {
		singular := strings.ToLower(k.Kind)
		isNamed := word == singular || word == singular+"s" || shortKinds[word] == singular
		if isNamed && (group == "" || group == k.Group) {
			kind = k
		}
		kindNames = append(kindNames, singular)
	}
	switch {
	case kind.Empty():
		err = fmt.Errorf("%q is not a kind of workload: give KIND/NAME, with one of %s", given, strings.Join(kindNames, ", "))
	case name == "" || strings.Contains(name, "/"):
		err = fmt.Errorf("name one workload, as in %s/NAME", word)
	}
	return kind, name, err
}

// completeWorkload completes a kind up to its slash, and then the name of a workload of that kind.
func (a *app) completeWorkload(cmd *cobra.Command, args []string, prefix string) (completions []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	given, namePrefix, hasKind := strings.Cut(prefix, "/")
	if !hasKind {
		for _, kind := range adopt.Kinds {
			if completion := strings.ToLower(kind.Kind) + "/"; strings.HasPrefix(completion, prefix) {
				completions = append(completions, completion)
			}
		}
		return completions, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	if kind, _, _ := parseWorkload([]string{prefix}); !kind.Empty() {
		names, _ := a.complete(kind)(cmd, nil, namePrefix)
		for _, name := range names {
			completions = append(completions, given+"/"+name)
		}
	}
	return completions, cobra.ShellCompDirectiveNoFileComp
}
