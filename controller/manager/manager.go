package manager

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/endpoints"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/registryconfig"
	"github.com/nodefit/nodefit/controller/manager/internal/arch"
	"github.com/nodefit/nodefit/controller/manager/internal/collect"
	"github.com/nodefit/nodefit/controller/manager/internal/deviceclass"
	"github.com/nodefit/nodefit/controller/manager/internal/event"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/controller/manager/internal/pending"
	"github.com/nodefit/nodefit/controller/manager/internal/reconcile"
	"github.com/nodefit/nodefit/controller/manager/internal/recovery"
	"github.com/nodefit/nodefit/controller/manager/internal/registry"
	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/internal/version"
)

const name = "nodefit-controller"

type options struct {
	install     fleet.Install
	server      *rest.Config
	config      *config.Source
	listen      string
	leaderElect bool
	webhook     webhookFlags

	log   *slog.Logger
	level *slog.LevelVar
}

// Run is the program. It returns nil when ctx ends.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	if len(args) > 0 {
		switch args[0] {
		case "prune":
			return runPrune(ctx, args[1:], stdout)
		case "ungate":
			return runUngate(ctx, args[1:], stdout)
		case "uninstall":
			return runUninstall(ctx, args[1:], stdout)
		}
	}
	var o options
	flags := program.NewFlags(name, `Writes to Nodes what rules, agents and the nodes' reports call for, and steers pods to
the nodes where they fit.

Commands:
  prune      remove from every Node what nodefit has put there
  ungate     remove the webhook, and lift nodefit's scheduling gate from every pod
  uninstall  fail if a pod has a device through a claim, and otherwise ungate`)
	cluster := addClusterFlags(flags)
	configFile := flags.String("config", "", "YAML or JSON `file` of settings, reloaded on change")
	flags.StringVar(&o.listen, "listen", "", "`address` for /healthz, /readyz and /metrics, such as :8080; off without it")
	flags.BoolVar(&o.leaderElect, "leader-elect", false, "write only while holding the lease, so that several replicas can run")
	flags.BoolVar(&cluster.WithSetup, "setup", false, "roll HostSetups out, and label the nodes on which nodefit-setup should run")
	flags.StringVar(&cluster.OwnerRole, "owner-role", "",
		"`name` of a ClusterRole that owns the DeviceClasses, so that they are deleted with it")
	o.webhook.add(flags)
	if err := flags.Parse(args, stdout); err != nil {
		return err
	}
	if err := o.webhook.check(); err != nil {
		return err
	}
	o.config, err = config.Open(*configFile)
	if err != nil {
		return err
	}
	o.server, err = cluster.server()
	if err != nil {
		return err
	}
	o.install, o.log, o.level = cluster.Install, flags.Logger(stderr), &flags.Level
	return run(logr.NewContextWithSlogLogger(ctx, o.log), o) // client-go logs to the context.
}

// run starts the caches, the servers and the loops, and waits until ctx ends or one of them fails.
func run(ctx context.Context, o options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	env, metrics, err := newEnv(o) // env is what the loops share, and env.Fleet is the caches.
	if err != nil {
		return err
	}
	// images asks image registries which architectures an image is built for.
	images := registry.New(ctx, registry.Options{
		Core: env.Clients.Core, Namespace: o.install.Namespace, Metrics: metrics, Log: o.log,
		Settings: func() *registryconfig.Settings { return &o.config.Get().ImageArchitecture.Settings },
	})
	leaderLoops := loops(ctx, env, images)
	unready := env.Fleet.Unsynced // It lists what this replica still waits for: the caches that have not synced.

	o.log.Info("Starting", "version", version.String(), "server", o.server.Host, "namespace", o.install.Namespace)
	group, ctx := errgroup.WithContext(ctx)
	if o.webhook.listen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.webhook.listen)
		if err != nil {
			return fmt.Errorf("--webhook-listen: %w", err)
		}
		webhook := newWebhook(ctx, env, images, o.webhook.WebhookOptions)
		leaderLoops = append(leaderLoops, webhook.Lead)
		unready = func() []string { return append(env.Fleet.Unsynced(), webhook.Unready()...) }
		group.Go(func() error { return webhook.Serve(ctx, listener) })
	}
	lead := leaderJob(env, leaderLoops)
	if o.listen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		o.log.Info("Listening", "address", listener.Addr().String())
		group.Go(func() error {
			return endpoints.Serve(ctx, listener, endpoints.Handler(readinessCheck(unready), metrics))
		})
	}
	group.Go(func() error {
		followConfig(ctx, env, o.level) // It reloads the config file when that changes.
		return nil
	})
	group.Go(func() error {
		env.Fleet.Run(ctx)
		return nil
	})
	group.Go(func() error {
		// A standby fills its caches too, and joins the election only once they have synced.
		if !env.Fleet.WaitForSync(ctx) {
			return nil
		}
		if o.leaderElect {
			return whileLeader(ctx, o, lead)
		}
		lead(ctx)
		return nil
	})
	return group.Wait()
}

// newEnv returns what the loops share, and the registry of their metrics. Its clients send no write while the config file sets noPublish,
// which is the controller's dry run. Its Fleet is the set of caches of the cluster's objects.
func newEnv(o options) (loop.Env, *prometheus.Registry, error) {
	server := rest.CopyConfig(o.server)
	server.Wrap(loop.BlockWrites(o.config))
	clients, err := fleet.NewClients(server)
	if err != nil {
		return loop.Env{}, nil, fmt.Errorf("set up API clients: %w", err)
	}
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	env := loop.Env{
		Fleet: fleet.New(clients, o.install), Clients: clients, Config: o.config,
		Log: o.log, Metrics: metrics, Events: event.NewRecorder(clients.Core, o.config, o.log),
	}
	return env, metrics, nil
}

// loops returns the loops that only the leader runs. Their queues live until ctx ends.
func loops(ctx context.Context, env loop.Env, images *registry.Resolver) []func(context.Context) {
	classes := deviceclass.New(env)
	nodes := reconcile.NewNodes(ctx, env)
	all := []func(context.Context){
		env.Events.Run,
		nodes.Run,
		reconcile.NewPolicies(env, classes).Run,
		classes.Run,
		reconcile.NewAgents(env).Run,
		collect.New(ctx, env).Run,
		recovery.New(ctx, env).Run,
		pending.New(env).Run,
		arch.NewGates(ctx, env, images).Run,
		arch.NewDaemonSets(ctx, env, images).Run,
	}
	if env.Fleet.WithSetup {
		all = append(all, reconcile.NewSetups(env, nodes).Run)
	}
	return all
}

// readinessCheck returns a check that fails for as long as unready lists something to wait for.
func readinessCheck(unready func() []string) func() error {
	return func() error {
		if waiting := unready(); len(waiting) > 0 {
			return errors.New("waiting for " + strings.Join(waiting, ", "))
		}
		return nil
	}
}

// leaderJob returns a function that runs all the loops until its context ends.
func leaderJob(env loop.Env, loops []func(context.Context)) func(context.Context) {
	leading := promauto.With(env.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "nodefit_leader", Help: "1 while this replica is the one that writes.",
	})
	return func(ctx context.Context) {
		env.Log.Info("Leading")
		leading.Set(1)
		defer leading.Set(0)
		var running sync.WaitGroup
		for _, run := range loops {
			running.Go(func() { run(ctx) })
		}
		running.Wait()
	}
}
