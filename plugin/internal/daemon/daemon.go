// Package daemon is the plugin's main loop. Every event leads to the same sync, which reads the
// host, works out the devices, and sends them to the kubelet and to the clients of the plugin's API.
package daemon

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/kubeletconfig"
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
	// firstAnswerWait is how long a plugin with no ledger waits for the runtime before it first lists devices.
	firstAnswerWait = 3 * time.Second
)

// Options are the plugin's flags.
type Options struct {
	scan.Inputs
	Kubelet checkpoint.Kubelet
	Runtime cri.Options
	// PluginRegistryDir is where the kubelet looks for DRA drivers, and CDIDir where the container runtime looks for specs.
	PluginRegistryDir, CDIDir string
	// CDI is the default for policies that do not say whether to use it. If it is nil, the runtime decides.
	CDI *bool
	// Live says whether to change running containers, through the host's /proc in ProcDir.
	Live     bool
	ProcDir  string
	StateDir string
	Log      *slog.Logger
}

// daemon belongs to the goroutine in loop. Others reach it through calls.
type daemon struct {
	Options
	calls chan func()
	// stopped is closed when the loop has ended.
	stopped chan struct{}

	inventory *host.Inventory
	view      *host.View
	scanner   *feature.Scanner
	kubelet   *deviceplugin.Manager
	driver    *dra.Driver
	runtime   *cri.Watcher
	keeper    *live.Keeper
	writer    *handover.Writer
	devinfo   devinfo.Writer
	api       *api

	policyWatch, deviceWatch, configWatch, fileWatch *fswatch.Watcher
	kubeletWatch, podWatch                           *fswatch.Watcher
	events                                           *events.Watcher

	state *state.Dir
	// source removes an earlier release's files once the state has been stored, and is nil from then on.
	source *upgrade.Source
	// saved is when the features were last stored.
	saved time.Time

	config *discovery.Config
	// ticker is the slow timer, and sinceFullScan adds up its periods.
	ticker        *time.Ticker
	sinceFullScan time.Duration
	// expiry fires when time alone could change the features.
	expiry <-chan time.Time

	fromFiles, fromCluster []catalog.Input
	serving                []device.Policy
	restrictions           map[string]policy.Restrictions
	cordons                cordons
	refusals               []catalog.Refusal
	ledger                 ledger.Ledger
	evidence               evidence
	kubeletProcess         *kubeletconfig.Process
	news                   kubeletNews
	// outcome is that of the last sync. The ledger may have changed since.
	outcome  ledger.Outcome
	hardware hardwareList
	boot     string
	// servesDRA stays true after the last DRA policy and claim have gone, until the host boots. The kubelet unprepares even a claim that
	// was refused, and the claim's pod stays Terminating until a driver answers.
	servesDRA bool
	// mountsMatter says whether the outcome of the last sync depends on the host's mounts.
	mountsMatter bool
	problems     map[string]string
	saveErr      error
	// resync fires when another sync is due at once.
	resync  latest.Signal
	replugs *replugs
	// recheck fires when time alone could change the devices.
	recheck <-chan time.Time
	// request is nodefit-setup's last request that could be read. It is nil on a node where nodefit-setup has never run.
	request *setupfiles.Request
}

// Run is the plugin. It returns when ctx ends, or if it cannot start.
func Run(ctx context.Context, options Options) error {
	watchdog := startWatchdog(crash)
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

	d.events, d.ticker = events.Open(options.Log, options.Root.MountTables()...), time.NewTicker(d.period())
	defer d.ticker.Stop()

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, part := range []func(context.Context){
		d.kubelet.Run, d.driver.Run, d.runtime.Run, d.keeper.Run, d.events.Run, d.relayReplugs,
		d.policyWatch.Run, d.deviceWatch.Run, d.configWatch.Run, d.fileWatch.Run, d.kubeletWatch.Run, d.podWatch.Run,
	} {
		running.Go(func() { part(ctx) })
	}
	// Devices come first: after a reboot, pods fail unless they are listed in time.
	d.readPolicies()
	d.readConfig()
	if d.ledger.CDI == cri.Unknown {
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
	return err
}

func load(options Options, dir *state.Dir) (*daemon, error) {
	watch := func(o fswatch.Options, dirs ...fswatch.Dir) *fswatch.Watcher {
		o.Log = options.Log
		return fswatch.New(o, dirs...)
	}
	replugs := newReplugs(options.Root)
	d := &daemon{
		Options: options, calls: make(chan func()), stopped: make(chan struct{}), state: dir, problems: map[string]string{},
		boot: options.Root.BootID(), resync: latest.NewSignal(), replugs: replugs, evidence: evidence{runtime: &cri.Snapshot{}},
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
	}
	if err := d.loadConfig(); err != nil {
		return nil, err
	}
	d.scanner = feature.NewScanner(d.inventory, feature.Options{NodeName: options.NodeName, Config: d.config, Store: featureStore{dir}})
	d.keeper = live.New(live.Options{ProcDir: options.ProcDir, Name: d.writer.Plugin.Name(), Root: options.Root, Log: options.Log})
	d.kubelet = deviceplugin.NewManager(deviceplugin.Options{
		Dir: options.Kubelet.DevicePluginDir, Writer: d.writer, AskRuntime: d.runtime.Ask, CheckStart: d.checkStart, Log: options.Log,
	})
	d.driver = dra.New(dra.Options{Dir: options.PluginRegistryDir, Books: books{d}, Log: options.Log})
	d.kubeletProcess = &kubeletconfig.Process{ProcDir: options.ProcDir, RootDir: options.Kubelet.RootDir}
	d.api = &api{daemon: d}

	restrictions, err := loadRestrictions(dir)
	if err != nil {
		return nil, err
	}
	d.restrictions = restrictions
	if d.cordons, err = loadCordons(dir); err != nil {
		return nil, err
	}
	d.view = d.newView()
	d.source = &upgrade.Source{Dir: dir, Writer: d.writer, View: d.view}
	stored, err := d.source.Load()
	d.serving, d.fromCluster, d.ledger = stored.Policies, catalog.Remembered(stored.Policies), stored.Ledger
	d.servesDRA = d.writer.HasServedDRA()
	return d, err
}

func (d *daemon) newView() *host.View { return d.inventory.View(d.AllowPaths, d.AllowCDIKinds...) }

// readPolicies reads and watches the policy files. It also watches vendors' CDI specs, which are written in the same way.
func (d *daemon) readPolicies() {
	var watches []fswatch.Dir
	if len(d.AllowCDIKinds) > 0 {
		for _, dir := range host.CDIDirs() {
			resolved, _ := d.Root.Resolve(dir) // It need not exist yet.
			watches = append(watches, fswatch.Dir{Path: d.Root.Local(resolved), Names: []string{"*.json", "*.yaml"}})
		}
	}
	if d.Policies == "" {
		d.policyWatch.Set(watches...)
		return
	}
	d.policyWatch.Set(append(watches, fswatch.Content(d.Policies)...)...)
	d.fromFiles = catalog.FromFiles(d.Policies)
	catalog.Date(d.fromFiles, d.serving, time.Now())
}
