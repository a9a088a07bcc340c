// Package daemon is the plugin's main loop. Every event leads to the same sync, which reads the
// host, works out the devices, and sends them to the kubelet and to the clients of the plugin's API.
package daemon

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/internal/setupfiles"
	"github.com/nodefit/nodefit/plugin/internal/catalog"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/deviceplugin"
	"github.com/nodefit/nodefit/plugin/internal/devinfo"
	"github.com/nodefit/nodefit/plugin/internal/dra"
	"github.com/nodefit/nodefit/plugin/internal/events"
	"github.com/nodefit/nodefit/plugin/internal/feature"
	"github.com/nodefit/nodefit/plugin/internal/handover"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/kubeletprocess"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	"github.com/nodefit/nodefit/plugin/internal/live"
	"github.com/nodefit/nodefit/plugin/internal/scan"
	"github.com/nodefit/nodefit/plugin/internal/state"
	"github.com/nodefit/nodefit/plugin/internal/upgrade"
)

const (
	// resyncPeriod is how often the devices are read again, in case an event was missed.
	resyncPeriod = time.Minute
	// idleDelay is how long after a burst of work its garbage is returned to the system.
	idleDelay = time.Second
	// firstAnswerWait is how long the first sync may wait for the runtime. See [daemon.runtimeHasEverAnswered].
	firstAnswerWait = 3 * time.Second
)

// Options are the plugin's flags.
type Options struct {
	scan.Inputs
	Kubelet checkpoint.Kubelet
	Runtime cri.Options
	// PluginRegistryDir is where the kubelet looks for DRA drivers, and CDIDir where the container runtime looks for specs.
	PluginRegistryDir, CDIDir string
	// CDI says whether to use CDI specs for the policies that do not choose. If it is nil, the runtime decides.
	CDI *bool
	// Live says whether to change running containers, through the host's /proc in ProcDir.
	Live     bool
	ProcDir  string
	StateDir string
	Log      *slog.Logger
}

// daemon is the state of the running plugin. Only the goroutine in [daemon.loop] may use it. Other goroutines pass a function to
// [daemon.call], which sends it to the loop through the channel calls.
type daemon struct {
	options Options
	calls   chan func()
	// stopped is closed when the loop has ended.
	stopped chan struct{}

	inventory     *host.Inventory       // what has been read of the host
	view          *host.View            // the part of the host that policies may use, as the last sync saw it
	scanner       *feature.Scanner      // finds the features and labels
	devicePlugins *deviceplugin.Manager // serves the device-plugin API
	driver        *dra.Driver           // serves DRA
	runtime       *cri.Watcher          // says which containers run
	keeper        *live.Keeper          // changes the devices of running containers
	writer        *handover.Writer      // writes links and CDI specs
	devinfo       devinfo.Writer        // writes device-info files for the CNI
	api           *api                  // serves the companion

	// What starts a sync.
	policyWatch  *fswatch.Watcher // policy files and vendors' CDI specs
	deviceWatch  *fswatch.Watcher // device files, and the plugin's own files
	configWatch  *fswatch.Watcher // the config file
	fileWatch    *fswatch.Watcher // files that features are read from
	kubeletWatch *fswatch.Watcher // the kubelet's checkpoints
	podWatch     *fswatch.Watcher // the directories of holders' pods that have yet to start
	events       *events.Watcher  // the kernel's events
	replugs      *replugs         // the buses on which device files have come or gone
	resync       latest.Signal    // fires when another sync is due at once
	recheck      <-chan time.Time // fires when time alone could change the devices
	expiry       <-chan time.Time // fires when time alone could change the features
	ticker       *time.Ticker     // the slow timer, which covers for a missed event
	// sinceFullScan is the time since a tick last read the whole host. The other ticks read only the buses.
	sinceFullScan time.Duration
	// mountsMatter says whether the outcome of the last sync depends on the host's mounts.
	mountsMatter bool

	// What a sync decides from.
	config                 *discovery.Config
	fromFiles, fromCluster []catalog.Input                // the policies, before any is refused
	restrictions           map[string]policy.Restrictions // who may use each resource
	cordons                cordons                        // the hardware that has been taken out of service
	evidence               evidence                       // what the kubelet and the runtime last said
	boot                   string                         // the host's boot ID
	// setupRequest names the PCI functions that nodefit-setup is about to change. It is the last request that could be read, and nil on a
	// node where nodefit-setup has never run.
	setupRequest *setupfiles.Request

	// What the last sync decided.
	serving  []device.Policy
	refusals []catalog.Refusal
	outcome  ledger.Outcome
	// ledger records the holders: the pods that have a device. It also changes between syncs, so it may be newer than outcome.
	ledger   ledger.Ledger
	hardware hardwareList      // the node's hardware for NodeDevices, whether or not a policy serves it
	problems map[string]string // what could not be read or written, by source
	// servesDRA says whether to run the DRA driver. Once true, it stays so until the host boots, even with no DRA policy or claim left.
	// The kubelet may still unprepare a claim that was refused, and that claim's pod stays Terminating until a driver answers.
	servesDRA bool

	// What the companion needs for the node's topology.
	kubeletProcess *kubeletprocess.Process
	kubeletNews    kubeletNews

	state *state.Dir
	// upgradeSource removes an earlier release's files once the state has been stored, and is nil from then on.
	upgradeSource *upgrade.Source
	// featuresSavedAt is when the features were last stored.
	featuresSavedAt time.Time
	// saveErr is the error of the last attempt to store the ledger.
	saveErr error
}

// Run is the plugin. It returns when ctx ends, or if it cannot start.
func Run(ctx context.Context, options Options) error {
	watchdog := startWatchdog(crash) // It ends the process if the loop hangs.
	defer watchdog.stop()
	dir, err := state.Open(options.StateDir, options.Log)
	if err != nil {
		return err
	}
	defer dir.Close()
	d, err := load(options, dir)
	if err != nil {
		return err
	}
	if err := d.api.listen(); err != nil {
		return err
	}
	defer d.api.close()

	d.events = events.Open(options.Log, options.Root.MountTables()...)
	d.ticker = time.NewTicker(d.period())
	defer d.ticker.Stop()

	var running sync.WaitGroup
	ctx, stop := context.WithCancel(ctx)
	for _, part := range []func(context.Context){
		d.devicePlugins.Run, d.driver.Run, d.runtime.Run, d.keeper.Run, d.events.Run, d.relayReplugs,
		d.policyWatch.Run, d.deviceWatch.Run, d.configWatch.Run, d.fileWatch.Run, d.kubeletWatch.Run, d.podWatch.Run,
	} {
		running.Go(func() { part(ctx) })
	}
	// List the devices before serving the plugin's API: after a reboot, pods fail unless the kubelet hears of their devices in time.
	d.readPolicies()
	d.readConfig()
	if !d.runtimeHasEverAnswered() {
		select {
		case <-d.runtime.Answered():
		case <-time.After(firstAnswerWait):
		}
	}
	d.sync(host.ChangeAll)
	d.publishKubelet()
	running.Go(func() { d.api.serve(ctx) })
	err = d.loop(ctx, watchdog.pings)
	d.saveFeatures()
	stop()
	running.Wait()
	// Named claims' CDI specs work only while this process exists. Leave ends that, and needs the DRA driver to have stopped.
	if leaveErr := d.writer.Leave(d.handoverOf(d.outcome)); leaveErr != nil {
		d.options.Log.Warn("the containers of named claims cannot restart until the plugin is back", "error", leaveErr)
	}
	return err
}

// runtimeHasEverAnswered reports whether a container runtime has answered this process, or an earlier one that stored the ledger. Until
// one has, the plugin cannot tell which devices containers have. The sign is ledger.CDI, which is Unknown until a runtime's first answer.
func (d *daemon) runtimeHasEverAnswered() bool { return d.ledger.CDI != cri.Unknown }

// load makes the daemon's parts, and restores its state. It starts nothing.
func load(options Options, dir *state.Dir) (*daemon, error) {
	watch := func(o fswatch.Options, dirs ...fswatch.Dir) *fswatch.Watcher {
		o.Log = options.Log
		return fswatch.New(o, dirs...)
	}
	replugs := newReplugs(options.Root)
	d := &daemon{
		options:      options,
		calls:        make(chan func()),
		stopped:      make(chan struct{}),
		state:        dir,
		problems:     map[string]string{},
		boot:         options.Root.BootID(),
		resync:       latest.NewSignal(),
		replugs:      replugs,
		evidence:     evidence{runtime: &cri.Snapshot{}},
		inventory:    host.NewInventory(options.Root),
		runtime:      cri.NewWatcher(options.Runtime),
		writer:       &handover.Writer{Plugin: ledger.Plugin{StateDir: dir.Path(".")}, CDIDir: options.CDIDir, Root: options.Root},
		policyWatch:  watch(fswatch.Options{Settle: fswatch.FileSettle}),
		configWatch:  watch(fswatch.Options{Settle: fswatch.FileSettle}),
		fileWatch:    watch(fswatch.Options{Settle: fswatch.FileSettle}),
		deviceWatch:  watch(fswatch.Options{IgnoreWrites: true, Notice: replugs.notice}),
		podWatch:     watch(fswatch.Options{IgnoreWrites: true}),
		kubeletWatch: watch(fswatch.Options{IgnoreWrites: true}, options.Kubelet.Watches()...),
	}
	d.inventory.ProcDir = options.ProcDir
	if options.Live {
		d.writer.MakeNode = live.MakeNode
		// In the host's /proc, self leads to this process's PID on the host. The writer ties named claims' CDI specs to that PID.
		d.writer.PID, _ = os.Readlink(filepath.Join(options.ProcDir, "self"))
	}
	if err := d.loadConfig(); err != nil {
		return nil, err
	}
	d.scanner = feature.NewScanner(d.inventory, feature.Options{NodeName: options.NodeName, Config: d.config, Store: featureStore{dir}})
	d.keeper = live.New(live.Options{ProcDir: options.ProcDir, Name: d.writer.Plugin.Name(), Root: options.Root, Log: options.Log})
	d.devicePlugins = deviceplugin.NewManager(deviceplugin.Options{
		Dir: options.Kubelet.DevicePluginDir, Writer: d.writer, AskRuntime: d.runtime.Ask, CheckStart: d.checkStart, Log: options.Log,
	})
	d.driver = dra.New(dra.Options{Dir: options.PluginRegistryDir, Books: claimLedger{d}, Runtime: d.runtime, Log: options.Log})
	d.kubeletProcess = &kubeletprocess.Process{ProcDir: options.ProcDir, RootDir: options.Kubelet.RootDir}
	d.api = &api{daemon: d}
	return d, d.restore(dir)
}

// restore reads what an earlier process has stored.
func (d *daemon) restore(dir *state.Dir) (err error) {
	if d.restrictions, err = loadRestrictions(dir); err != nil {
		return err
	}
	if d.cordons, err = loadCordons(dir); err != nil {
		return err
	}
	d.view = d.newView()
	d.upgradeSource = &upgrade.Source{Dir: dir, Writer: d.writer, View: d.view}
	stored, err := d.upgradeSource.Load() // It reads the state whether this release or an earlier one has stored it.
	d.serving = stored.Policies
	d.fromCluster = catalog.Remembered(stored.Policies) // They stand in until the companion sends the cluster's policies again.
	d.ledger = stored.Ledger
	d.servesDRA = d.writer.HasServedDRA()
	return err
}

func (d *daemon) newView() *host.View {
	return d.inventory.View(d.options.AllowPaths, d.options.AllowCDIKinds...)
}

// readPolicies reads the policy files. It also points policyWatch at them, and at vendors' CDI specs.
func (d *daemon) readPolicies() {
	var watches []fswatch.Dir
	if len(d.options.AllowCDIKinds) > 0 {
		for _, dir := range host.CDIDirs() {
			resolved, _ := d.options.Root.Resolve(dir) // It need not exist yet.
			watches = append(watches, fswatch.Dir{Path: d.options.Root.Local(resolved), Names: []string{"*.json", "*.yaml"}})
		}
	}
	if d.options.Policies == "" {
		d.policyWatch.Set(watches...)
		return
	}
	d.policyWatch.Set(append(watches, fswatch.Content(d.options.Policies)...)...)
	d.fromFiles = catalog.FromFiles(d.options.Policies)
	catalog.Date(d.fromFiles, d.serving, time.Now()) // A policy from a file counts as created when this node first served it.
}
