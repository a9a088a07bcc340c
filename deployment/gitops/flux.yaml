# Installs nodefit with Flux 2.5 or later, then applies your own policies and waits until they are healthy.
apiVersion: v1
kind: Namespace
metadata:
  name: nodefit
  labels: {pod-security.kubernetes.io/enforce: privileged}
  # It has Helm's record of the release. If it went with the HelmRelease, the chart's cluster-wide objects would stay.
  annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: nodefit
  namespace: nodefit
spec:
  type: oci
  url: oci://registry.example.com/charts # Where `make release` has pushed the chart.
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: nodefit
  namespace: nodefit
spec:
  interval: 1h
  chart:
    spec:
      chart: nodefit
      version: 0.3.0
      sourceRef: {kind: HelmRepository, name: nodefit}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: devices
  namespace: flux-system
spec:
  interval: 1h
  retryInterval: 1m # It fails until the release has installed the CRDs.
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./devices
  prune: true
  wait: true
  # Flux itself waits for status.observedGeneration, and tries failed before current.
  healthCheckExprs:
    - &health
      apiVersion: nodefit.io/v1alpha1
      kind: DevicePolicy
      failed: >-
        status.conditions.exists(c, c.type == 'Ready' && c.reason in ['UnhealthyDevices', 'RefusedByNodes', 'Failed'] ||
        c.type == 'Accepted' && c.status == 'False' && c.reason != 'DaemonSetMissing')
      current: status.conditions.exists(c, c.type == 'Ready' && (c.status == 'True' || c.reason == 'NoNodes'))
    - {<<: *health, kind: HostSetup}
    - {<<: *health, kind: NodeAgent}
