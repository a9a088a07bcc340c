{{/* The prefix of every object's name. */}}
{{- define "nodefit.name" -}}
{{- $chart := .Values.nameOverride | default "nodefit" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name $chart) (contains $chart .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{/* The name of the webhook's configuration and Secret, which the controller derives in the same way. */}}
{{- define "nodefit.webhook" -}}
{{- print "nodefit-webhook-" .Values.instance | trimSuffix "-" -}}
{{- end -}}

{{/* Takes a list: the root context and the component. */}}
{{- define "nodefit.selector" -}}
app.kubernetes.io/name: nodefit
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* An object's labels and annotations. Takes the same list, to which a dict with more of either may be appended. */}}
{{- define "nodefit.metadata" -}}
{{- $root := first . -}}
{{- $labels := include "nodefit.selector" (slice . 0 2) | fromYaml -}}
{{- $_ := merge $labels (dict "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service) -}}
{{- include "nodefit.withCommon" (concat (list $root (dict "labels" $labels)) (slice . 2)) -}}
{{- end -}}

{{/* A pod template's metadata. Takes the list for nodefit.selector, and may be given another component whose values to use. */}}
{{- define "nodefit.podMetadata" -}}
{{- $values := get (first .).Values (last .) -}}
{{- $own := dict "labels" (include "nodefit.selector" (slice . 0 2) | fromYaml) -}}
{{- include "nodefit.withCommon" (list (first .) $own (dict "labels" $values.podLabels "annotations" $values.podAnnotations)) -}}
{{- end -}}

{{/* Takes a list: the root context, and dicts of labels and annotations. The earlier ones win, and the common ones come last. */}}
{{- define "nodefit.withCommon" -}}
{{- $layers := append (rest .) (dict "labels" (first .).Values.commonLabels "annotations" (first .).Values.commonAnnotations) -}}
{{- $metadata := dict -}}
{{- range $field := list "labels" "annotations" -}}
  {{- $all := dict -}}
  {{- range $layers }}{{ $_ := merge $all (get . $field | default dict) }}{{ end -}}
  {{- if $all }}{{ $_ := set $metadata $field $all }}{{ end -}}
{{- end -}}
{{- toYaml $metadata -}}
{{- end -}}

{{/*
Only the controller can take a rule's NoExecute taint off again, so it must outlast one of any key. Kubernetes uses the first
toleration that matches a taint, so those before the last keep the usual time limits for a node that has failed.
*/}}
{{- define "nodefit.ruleTolerations" -}}
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
- {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
- {key: node.kubernetes.io/out-of-service, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
- {operator: Exists, effect: NoExecute}
{{- end -}}

{{/* The fields that both pod specs take from values. */}}
{{- define "nodefit.podSpec" -}}
{{- $values := get (first .).Values (last .) -}}
{{- $spec := pick $values "nodeSelector" "affinity" "tolerations" "priorityClassName" -}}
{{- $_ := set $spec "securityContext" $values.podSecurityContext -}}
{{- if and (eq (last .) "node") (eq ((first .).Values.distribution | default "") "openshift") -}}
  {{- /* SELinux keeps an ordinary container from the kubelet's sockets. */ -}}
  {{- $_ := set $spec "securityContext" (merge (deepCopy ($values.podSecurityContext | default dict)) (dict "seLinuxOptions" (dict "type" "spc_t"))) -}}
{{- end -}}
{{- if and (eq (last .) "controller") (dig "enableTaints" false ($values.config | default dict)) -}}
  {{- $_ := set $spec "tolerations" (concat ($values.tolerations | default list) (include "nodefit.ruleTolerations" . | fromYamlArray)) -}}
{{- end -}}
{{- $_ := set $spec "imagePullSecrets" (first .).Values.imagePullSecrets -}}
enableServiceLinks: false
{{- range $field, $value := $spec }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* What all containers have in common. */}}
{{- define "nodefit.container" -}}
image: {{ printf "%s:%v@%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) (.Values.image.digest | default "") | trimSuffix "@" | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* Probes of the port called http. Takes a dict: readinessPeriod, in seconds; and host, the address to probe if not the pod's. */}}
{{- define "nodefit.httpProbes" -}}
{{- $target := dict "port" "http" -}}
{{- with .host }}{{ $_ := set $target "host" . }}{{ end -}}
startupProbe:
  httpGet: {{ merge (dict "path" "/healthz") $target | toJson }}
  periodSeconds: 1
  failureThreshold: 120
livenessProbe:
  httpGet: {{ merge (dict "path" "/healthz") $target | toJson }}
  periodSeconds: 30
  timeoutSeconds: 5
readinessProbe:
  httpGet: {{ merge (dict "path" "/readyz") $target | toJson }}
  periodSeconds: {{ .readinessPeriod }}
  timeoutSeconds: 5
{{- end -}}

{{/* The host path of the container runtime's socket, or empty if the plugin is to look for it. /var/run is a link to /run. */}}
{{- define "nodefit.runtimeSocket" -}}
{{- $socket := (.Values.runtime).socket | default "" -}}
{{- if and (not $socket) (eq (.Values.distribution | default "") "microk8s") -}}
  {{- $socket = "/var/snap/microk8s/common/run/containerd.sock" -}}
{{- end -}}
{{- regexReplaceAll "^/var/run/" $socket "/run/" -}}
{{- end -}}

{{/* The host directories that the plugin reads under /host, as JSON: path to hostPath type. */}}
{{- define "nodefit.hostDirs" -}}
{{- $dirs := dict "/dev" "Directory" "/sys" "Directory" "/run" "Directory" -}}
{{- $kernelDirs := .Values.plugin.kernelDirs | default list -}}
{{- if eq (.Values.distribution | default "") "talos" }}{{ $kernelDirs = without $kernelDirs "/boot" }}{{ end -}}
{{- /* The runtime makes its socket anew at each start, so a mount of the file would go stale. */ -}}
{{- $socketDirs := list -}}
{{- with include "nodefit.runtimeSocket" . }}{{ $socketDirs = list (dir .) }}{{ end -}}
{{- range $path := concat .Values.plugin.allowPaths $kernelDirs $socketDirs | compact | sortAlpha -}}
  {{- $path = clean $path -}}
  {{- if or (not (isAbs $path)) (eq $path "/") -}}
    {{- fail (printf "plugin.allowPaths and plugin.kernelDirs take absolute paths other than /, not %q" $path) -}}
  {{- end -}}
  {{- $mounted := false -}}
  {{- range $dir, $_ := $dirs -}}
    {{- $mounted = or $mounted (hasPrefix (print $dir "/") (print $path "/")) -}}
  {{- end -}}
  {{- if not $mounted }}{{ $_ := set $dirs $path "DirectoryOrCreate" }}{{ end -}}
{{- end -}}
{{- toJson $dirs -}}
{{- end -}}

{{/* The name of the volume for one of those directories. */}}
{{- define "nodefit.hostVolume" -}}
{{ regexReplaceAll "[^a-z0-9]+" (lower (print "host" .)) "-" | trunc 50 | trimSuffix "-" }}-{{ sha256sum . | trunc 6 }}
{{- end -}}

{{/*
A service account with its rules. Takes a dict: root, the root context; program; and cluster and namespaced, the rules
for everywhere and for the release's namespace, as YAML; any annotations for them all; and values, those
of the pod that uses the account.
*/}}
{{- define "nodefit.account" -}}
{{- $name := printf "%s-%s" (include "nodefit.name" .root) .program -}}
{{- $namespace := .root.Release.Namespace -}}
{{- $all := list .root .program (dict "annotations" .annotations) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  {{- include "nodefit.metadata" (append $all (dict "annotations" .values.serviceAccountAnnotations)) | nindent 2 }}
{{- range $kind, $rules := dict "ClusterRole" .cluster "Role" .namespaced }}
{{- if trim $rules }}
{{- $metadata := set (include "nodefit.metadata" $all | fromYaml) "name" $name }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- trim $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $namespace }}}
{{- end }}
{{- end }}
{{- end -}}

{{/* "true" unless DRA is turned off. An upgrade with --reuse-values from 0.1.0 has no such value. */}}
{{- define "nodefit.dra" -}}
{{- if dig "enabled" true (.Values.dra | default dict) }}true{{ end -}}
{{- end -}}
