package engine

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/setup/internal/apply"
)

const about = `Loads modules, makes VFs and binds drivers, as the HostSetups for this node say.

Commands:
  boot    apply the stored HostSetups once and exit; for a unit that runs before the plugin and the kubelet`

// Options are the program's flags.
type Options struct {
	Root host.Root
	// StateDir is the plugin's state directory, and RecordDir this program's own.
	StateDir, RecordDir string
	// Setups is the path of a file or directory of HostSetups. If it is "", those that earlier runs read from files stay as they are.
	Setups string
	// AllowModules lists the kernel modules that may be loaded. If it is nil, the list of the last run is kept.
	AllowModules []string
	// Boot is true for `nodefit-setup boot`, which applies the HostSetups once and exits.
	Boot bool
	// WriteTimeout is how long a change may take before it counts as failed.
	WriteTimeout time.Duration
	// RetryDelay is how long after a failure a change is tried again.
	RetryDelay time.Duration

	// Kernel makes the changes to the host. Tests replace it.
	Kernel apply.Kernel
	Log    *slog.Logger
}

// ParseFlags reads the command line.
func ParseFlags(args []string, stdout, stderr io.Writer) (o Options, err error) {
	flags := program.NewFlags("nodefit-setup", about)
	if len(args) > 0 && args[0] == "boot" {
		o.Boot, args = true, args[1:]
		flags = program.NewFlags("nodefit-setup boot",
			"Applies the stored HostSetups once. It waits for no holders, unless the plugin has run since the host booted.")
	}
	root := flags.String("host-root", "/", "`directory` that holds the host's root file system")
	flags.StringVar(&o.StateDir, "state-dir", "/var/lib/nodefit", "the plugin's state `directory`")
	flags.StringVar(&o.RecordDir, "record-dir", "/var/lib/nodefit-setup",
		"`directory` for the last good HostSetups, and the record of what was changed")
	flags.StringVar(&o.Setups, "setups", "", "file or directory of HostSetup YAML at this `path`")
	flags.DurationVar(&o.WriteTimeout, "write-timeout", 2*time.Minute, "`time` after which a change that has not ended counts as failed")
	flags.DurationVar(&o.RetryDelay, "retry-delay", time.Minute, "`time` between two attempts at a change that fails")
	modulesHelp := "comma-separated `names` of the modules that may be loaded (default: those of the last run, or else " +
		strings.Join(setup.DefaultAllowModules(), ",") + ")"
	flags.Func("allow-modules", modulesHelp, func(list string) error {
		names := strings.Fields(strings.ReplaceAll(list, ",", " "))
		o.AllowModules = append([]string{}, names...) // An empty list allows none, so it must not be nil.
		return nil
	})
	if err := flags.Parse(args, stdout); err != nil {
		return o, err
	}
	if o.WriteTimeout <= 0 || o.RetryDelay <= 0 {
		err := fmt.Errorf("--write-timeout is %v and --retry-delay %v, and both must be positive", o.WriteTimeout, o.RetryDelay)
		return o, program.UsageError{Err: err}
	}
	if info, err := os.Stat(*root); err != nil || !info.IsDir() {
		return o, program.UsageError{Err: fmt.Errorf("--host-root %s is not a directory", *root)}
	}
	*root, err = filepath.Abs(*root)
	if err == nil && o.Setups != "" {
		o.Setups, err = filepath.Abs(o.Setups) // Stored HostSetups are known by their file, whatever the working directory.
	}
	o.Root, o.Log = host.Root(*root), flags.Logger(stderr)
	o.Kernel = apply.HostKernel{Root: o.Root}
	return o, err
}
