# Installs nodefit with Argo CD.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: nodefit
  namespace: argocd
spec:
  project: default
  source:
    repoURL: registry.example.com/charts # Where `make release` has pushed the chart.
    chart: nodefit
    targetRevision: 0.3.0
  destination:
    server: https://kubernetes.default.svc
    namespace: nodefit
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
    managedNamespaceMetadata:
      labels: {pod-security.kubernetes.io/enforce: privileged}
