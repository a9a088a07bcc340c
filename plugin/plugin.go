// Package plugin is nodefit-plugin: the kubelet device plugin that reads the host.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/daemon"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/scan"
)

const defaultStateDir = "/var/lib/nodefit"

// Run is the program, given its arguments without its name. It returns when ctx ends.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if len(args) > 0 {
		switch args[0] {
		case "scan":
			return runScan(args[1:], stdout)
		case "probe":
			return runProbe(ctx, args[1:], stdout)
		}
	}
	return runDaemon(ctx, args, stdout, stderr)
}

func runDaemon(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	flags := program.NewFlags("nodefit-plugin", `Advertises this node's hardware to the kubelet.

Commands:
  scan    show what would be advertised, and change nothing
  probe   ask a running plugin whether it is alive or ready`)
	common := addHostFlags(flags)
	options := daemon.Options{}
	flags.StringVar(&options.Kubelet.DevicePluginDir, "device-plugin-dir", "/var/lib/kubelet/device-plugins",
		"the kubelet's device-plugin `directory`")
	flags.StringVar(&options.StateDir, "state-dir", defaultStateDir,
		"`directory` for what outlives a restart; the container runtime must see it at the same path")
	flags.StringVar(&options.PluginRegistryDir, "plugin-registry-dir", "/var/lib/kubelet/plugins_registry",
		"`directory` in which the kubelet looks for DRA drivers")
	flags.StringVar(&options.CDIDir, "cdi-dir", "", "`directory` in which to write CDI specs, if not /var/run/cdi under --host-root")
	flags.BoolFunc("cdi", "hand devices over through CDI, unless a policy says otherwise (default: if the runtime has CDI on)",
		func(value string) error { // options.CDI stays nil if the flag is not given.
			on, err := strconv.ParseBool(value)
			options.CDI = &on
			return err
		})
	flags.StringVar(&options.Kubelet.RootDir, "kubelet-root-dir", "/var/lib/kubelet",
		"the kubelet's root `directory`, whose state files are watched; empty to leave it unread")
	socket := flags.String("runtime-socket", "", "`path` of the container runtime's socket, if it is in none of the usual places")
	flags.StringVar(&options.Runtime.Root, "runtime-root", "", "`directory` under which the host has that socket, if not --host-root")
	flags.BoolVar(&options.Live, "live", true, "keep the devices of running containers right; if false, their pods are replaced instead")
	flags.StringVar(&options.ProcDir, "proc-dir", "/proc", "`directory` that has the host's /proc, for --live")
	err := flags.Parse(args, stdout)
	if err != nil {
		return err
	}
	options.Inputs, err = common.inputs()
	if err != nil {
		return err
	}
	options.Runtime.Sockets = cri.UsualSockets()
	if *socket != "" {
		options.Runtime.Sockets = []string{*socket}
	}
	if err := completePaths(&options); err != nil {
		return err
	}
	options.Log = flags.Logger(stderr)
	return daemon.Run(ctx, options)
}

// completePaths fills in the paths whose defaults depend on --host-root, and makes others absolute. options.Root is --host-root.
func completePaths(options *daemon.Options) (err error) {
	if options.Runtime.Root == "" {
		options.Runtime.Root = string(options.Root)
	}
	if options.CDIDir == "" {
		// Resolve follows the host's symlinks, such as /var/run, and Local puts --host-root in front. The directory need not exist yet.
		resolved, _ := options.Root.Resolve("/var/run/cdi")
		options.CDIDir = options.Root.Local(resolved)
	}
	options.CDIDir, err = filepath.Abs(options.CDIDir)
	if err != nil {
		return err
	}
	if options.Policies != "" {
		// A stored policy is identified by its file's path, so that path must not depend on the working directory.
		options.Policies, err = filepath.Abs(options.Policies)
	}
	return err
}

func runScan(args []string, stdout io.Writer) error {
	flags := program.NewFlags("nodefit-plugin scan",
		"Shows what would be advertised, and why anything is not. It needs no cluster and changes nothing.")
	common := addHostFlags(flags)
	format := flags.String("output", "table", "output `format`: table, json or yaml")
	flags.StringVar(format, "o", "table", "short for --output `format`")
	if err := flags.Parse(args, stdout); err != nil {
		return err
	}
	printer, err := scan.Printer(*format)
	if err != nil {
		return program.UsageError{Err: err}
	}
	inputs, err := common.inputs()
	if err != nil {
		return err
	}
	result, err := scan.Run(inputs)
	if err != nil {
		return err
	}
	if err := printer(result, stdout); err != nil {
		return err
	}
	if len(result.Refusals) == 0 {
		return nil
	}
	if *format == "table" { // The table has shown the reasons.
		return errors.New("not every policy was accepted")
	}
	reasons := make([]string, len(result.Refusals))
	for i, refusal := range result.Refusals {
		reasons[i] = refusal.Reason
	}
	return errors.New(strings.Join(reasons, "\n"))
}

// hostFlags are those that the daemon and scan share.
type hostFlags struct {
	root, policies, config string
	allow, cdiKinds        []string
}

func addHostFlags(flags *program.Flags) *hostFlags {
	f := &hostFlags{}
	flags.StringVar(&f.root, "host-root", "/", "`directory` that holds the host's /sys and /dev")
	flags.StringVar(&f.policies, "policies", "", "file or directory of DevicePolicy YAML at this `path`")
	flags.StringVar(&f.config, "config", "", "`file` of settings for feature discovery, with the keys of nfd-worker.conf")
	flags.Func("allow-path", "host `path` that policies may hand out; repeat for more (default /dev and /run/udev/data)", func(p string) error {
		if !path.IsAbs(p) {
			return errors.New("must be an absolute path")
		}
		f.allow = append(f.allow, p)
		return nil
	})
	flags.Func("allow-cdi-kind", "`kind` of vendors' CDI specs that policies may serve, such as nvidia.com/gpu; repeat for more",
		func(kind string) error {
			f.cdiKinds = append(f.cdiKinds, kind)
			return nil
		})
	return f
}

func (f *hostFlags) inputs() (scan.Inputs, error) {
	root, err := filepath.Abs(f.root)
	if err != nil {
		return scan.Inputs{}, err
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return scan.Inputs{}, program.UsageError{Err: fmt.Errorf("--host-root %s is not a directory", f.root)}
	}
	if f.allow == nil {
		f.allow = policy.DefaultAllowPaths()
	}
	nodeName := os.Getenv("NODE_NAME")
	if nodeName == "" {
		nodeName, _ = os.Hostname() // The companion later replaces this with the Node's name.
	}
	return scan.Inputs{
		Root: host.Root(root), Policies: f.policies, ConfigFile: f.config, AllowPaths: f.allow, AllowCDIKinds: f.cdiKinds,
		NodeName: nodeName,
	}, nil
}
