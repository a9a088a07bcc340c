package e2e

import (
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

func TestChartRefusesAnUnknownKeyAtEveryLevel(t *testing.T) {
	// The keys of these are the user's, or are checked by the API server.
	open := regexp.MustCompile(`\.(commonAnnotations|commonLabels|excludeList|labels|limits|mirrors|nodeSelector|podAnnotations|podLabels|podSecurityContext|requests|serviceAccountAnnotations)\.$`)
	var values map[string]any
	testenv.Require(t, yaml.Unmarshal([]byte(testenv.ReadFile(t, "deployment/helm/nodefit/values.yaml")), &values))
	var typos []string
	var spoil func(path string, values map[string]any)
	spoil = func(path string, values map[string]any) {
		for key, value := range values {
			if inner, ok := value.(map[string]any); ok && !open.MatchString(path+key+".") {
				spoil(path+key+".", inner)
			}
		}
		typos = append(typos, path+"typo")
		values[path+"typo"] = true
	}
	spoil(".", values)

	_, err := testenv.HelmTemplate(t, "--values="+writeYAML(t, values))
	for _, typo := range typos {
		if err == nil || !regexp.MustCompile(`[' ]`+regexp.QuoteMeta(typo)).MatchString(err.Error()) {
			t.Errorf("%s is not refused", typo)
		}
	}
}

func TestChartRefusesBadValuesByName(t *testing.T) {
	for setting, want := range map[string]string{
		"logLevel=verbose":                  "logLevel",
		"instance=Blue":                     "instance",
		"companion.port=70000":              "port",
		"node.stateDir=state":               "stateDir",
		"node.maxUnavailable=0":             "maxUnavailable",
		"node.podLabels.canary=true":        "canary",
		"features.enabled=no":               "enabled",
		"topology.policy=SingleNUMANode":    "policy",
		"imageArchitecture.deadline=30":     "deadline",
		"controller.tolerations[0].efect=x": "efect",
		"image.digest=abc":                  "digest",
		"fullnameOverride=My_Name":          "fullnameOverride",
		"uninstallHooks=true":               "uninstallHooks",
		"plugin.extraEnv[0].value=a":        "name",

		"controller.config.enableTaint=true":                                         "enableTaint",
		"controller.config.brake.percent=many":                                       "percent",
		"controller.config.resyncPeriod=60":                                          "resyncPeriod",
		"controller.config.restrictions.nodeFeatureNamespaceSelector.matchLabel.a=b": "matchLabel",
		"plugin.config.core.sleepInterval=soon":                                      "sleepInterval",
		"plugin.config.sources.pci.deviceClassWhiteList={a}":                         "deviceClassWhiteList",

		"setup.enabled=true,setup.recordDir=null":                          "--reset-then-reuse-values",
		"monitoring.podMonitors.enabled=true,companion.address=127.0.0.1":  "could not reach companion.address",
		"monitoring.alerts.enabled=true,monitoring.alerts.disabled={Typo}": "no alert called Typo",
	} {
		if _, err := testenv.HelmTemplate(t, "--set="+setting); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s: got %v, want a refusal that says %q", setting, err, want)
		}
	}
}

func TestChartTakesLessUsualValues(t *testing.T) {
	for _, setting := range []string{
		"image.tag=20260101,node.maxUnavailable=3,instance=blue.green",
		"controller.config.resyncPeriod=0,controller.config.klog.v=2,controller.config.brake=null,plugin.config.core.sleepInterval=-1.5h",
		// An upgrade with --reuse-values has none of the values that are new since the last release.
		"commonLabels=null,commonAnnotations=null,image.digest=null,networkPolicy=null,userRoles=null,priorityQuota=null,uninstallHooks=null,setup=null,dra=null",
		"global.registry=example.com,enabled=true",
		"node.tolerations=null,plugin.resources=null,plugin.kernelDirs=null,controller.nodeSelector=null",
		"monitoring.podMonitors.enabled=true,monitoring.podMonitors.interval=1m30s,monitoring.labels.release=a,companion.address=::",
	} {
		if _, err := testenv.HelmTemplate(t, "--set="+setting); err != nil {
			t.Errorf("with %s: %v", setting, err)
		}
	}
}
