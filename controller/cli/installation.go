package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/controller/cli/internal/doctor"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// To decide as the controller would, a command needs the controller's settings. This file finds the controller's Deployment,
// and reads the settings from its flags and its ConfigMap. The result is a doctor.Target, which the other commands use too.

// installation reads the flags and the config file of the chart's Deployment. With no Deployment, it returns the defaults.
func (a *app) installation(ctx context.Context, c *cluster) (*doctor.Target, error) {
	target := a.defaultInstallation()
	controller, err := a.findController(ctx, c)
	if err != nil {
		return nil, err
	}
	if controller == nil {
		return target, nil
	}
	target.Controller = controller
	target.Install = installOf(controller)
	target.Webhook = webhookOf(controller)

	var settings corev1.ConfigMap
	err = c.Get(ctx, client.ObjectKeyFromObject(controller), &settings) // The ConfigMap has the Deployment's name.
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		a.warn("assuming the controller's default config: %v", err)
		return target, nil
	}
	if err != nil {
		return nil, err
	}
	decoded, err := configIn(&settings)
	if err != nil {
		a.warn("assuming the controller's default config, since its own is bad: %v", err)
		target.BadConfig = err
	} else {
		target.Config = decoded
	}
	return target, nil
}

func (a *app) defaultInstallation() *doctor.Target {
	install := fleet.Install{Namespace: cmp.Or(a.namespace, "nodefit"), Instance: a.instance, WithFeatures: true}
	return &doctor.Target{Install: install, Config: config.Default()}
}

// findController returns the Deployment of the installation that the user means, or nil if there is none.
func (a *app) findController(ctx context.Context, c *cluster) (*appsv1.Deployment, error) {
	var all appsv1.DeploymentList
	err := c.List(ctx, &all, client.InNamespace(a.namespace),
		client.MatchingLabels{"app.kubernetes.io/name": "nodefit", "app.kubernetes.io/component": "controller"})
	if apierrors.IsForbidden(err) {
		a.warn("assuming the controller's default settings: %v", err)
	} else if err != nil {
		return nil, err
	}
	// A sole installation needs no --instance, whatever its instance name.
	takeAny := len(all.Items) == 1 && a.instance == ""
	var found []*appsv1.Deployment
	for i := range all.Items {
		if d := &all.Items[i]; takeAny || flagOf(d, "instance") == a.instance {
			found = append(found, d)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(all.Items) > 1:
		return nil, fmt.Errorf("there are %d installations of nodefit: pick one with --nodefit-namespace or --instance", len(all.Items))
	}
	return nil, nil
}

func installOf(controller *appsv1.Deployment) fleet.Install {
	// The controller's defaults are that features and topology are on, and that setup is off.
	return fleet.Install{
		Namespace:    controller.Namespace,
		Instance:     flagOf(controller, "instance"),
		WithFeatures: flagOf(controller, "features") != "false",
		WithTopology: flagOf(controller, "topology") != "false",
		WithSetup:    flagOf(controller, "setup") == "true",
	}
}

// webhookOf returns nil if the webhook is off.
func webhookOf(controller *appsv1.Deployment) *fleet.WebhookOptions {
	if flagOf(controller, "webhook-listen") == "" {
		return nil
	}
	webhook := &fleet.WebhookOptions{ExternalCertificate: flagOf(controller, "webhook-external-certificate") == "true"}
	if u, err := url.Parse(flagOf(controller, "webhook-url")); err == nil && u.Host != "" {
		webhook.URL = u
	}
	return webhook
}

func configIn(settings *corev1.ConfigMap) (*config.Config, error) {
	documents, err := yamlfile.Parse("configmap/"+settings.Name, []byte(settings.Data["config.yaml"]))
	if err != nil || len(documents) == 0 {
		return config.Default(), err
	}
	return config.Decode(documents[0])
}

// flagOf returns the value of one of the controller's flags, or "".
func flagOf(d *appsv1.Deployment, name string) string { return argOf(&d.Spec.Template, name) }

// argOf returns the last value of --name= among the arguments of a pod's first container, or "".
func argOf(template *corev1.PodTemplateSpec, name string) (value string) {
	for _, arg := range template.Spec.Containers[0].Args {
		if given, found := strings.CutPrefix(arg, "--"+name+"="); found {
			value = given
		}
	}
	return value
}
