{{/* "true" if nodefit publishes NodeResourceTopology, and otherwise empty. */}}
{{- define "nodefit.topology" -}}
{{- if and .Values.topology.enabled .Values.features.enabled }}true{{ end -}}
{{- end -}}

{{/*
The kubelet values as JSON, with the distribution's in place of empty ones. configMounts is added: the host paths, with
their hostPath types, that the companion needs for the kubelet's settings.
*/}}
{{- define "nodefit.kubelet" -}}
{{- $presets := dict
  "" (dict)
  "k0s" (dict "rootDir" "/var/lib/k0s/kubelet" "configFile" "/run/k0s/kubelet/config.yaml")
  "k3s" (dict "configDir" "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d")
  "microk8s" (dict "rootDir" "/var/snap/microk8s/common/var/lib/kubelet")
  "openshift" (dict "configFile" "/etc/kubernetes/kubelet.conf" "configDir" "/etc/openshift/kubelet.conf.d")
  "talos" (dict "configFile" "/etc/kubernetes/kubelet.yaml")
-}}
{{- $distribution := .Values.distribution | default "" -}}
{{- if not (hasKey $presets $distribution) -}}
  {{- fail (printf "distribution takes one of %s, not %q" (keys $presets | compact | sortAlpha | join ", ") $distribution) -}}
{{- end -}}
{{- $kubelet := merge (deepCopy .Values.kubelet) (get $presets $distribution) (dict "rootDir" "/var/lib/kubelet") -}}
{{- $mounts := dict -}}
{{- $fromFiles := and (include "nodefit.topology" .) (not .Values.topology.policy) (not $kubelet.configz) -}}
{{- range $key, $type := dict "rootDir" "" "configFile" "File" "configDir" "DirectoryOrCreate" -}}
  {{- with get $kubelet $key -}}
    {{- if not (isAbs .) }}{{ fail (printf "kubelet.%s takes an absolute path, not %q" $key .) }}{{ end -}}
    {{- if or (not $type) (not $fromFiles) -}}
    {{- else if eq . "/run/k0s/kubelet/config.yaml" -}}
      {{- /* Not every k0s has it, and a missing file would keep the pod from starting. */ -}}
      {{- $_ := set $mounts (dir .) "DirectoryOrCreate" -}}
    {{- else -}}
      {{- $_ := set $mounts . $type -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- set $kubelet "configMounts" $mounts | toJson -}}
{{- end -}}

{{/* The companion's topology flags, as a YAML list. */}}
{{- define "nodefit.topologyArgs" -}}
{{- $kubelet := include "nodefit.kubelet" . | fromJson -}}
{{- $args := list (print "--topology=" (include "nodefit.topology" . | default "false")) -}}
{{- if include "nodefit.topology" . -}}
  {{- range $flag, $value := dict
    "kubelet-config" $kubelet.configFile "kubelet-config-dir" $kubelet.configDir
    "kubelet-configz" (ternary (printf "[$(HOST_IP)]:%v" $kubelet.port) "" $kubelet.configz)
    "topology-manager-policy" .Values.topology.policy "topology-manager-scope" .Values.topology.scope
  -}}
    {{- if $value }}{{ $args = append $args (printf "--%s=%s" $flag $value) }}{{ end -}}
  {{- end -}}
  {{- range $node, $resources := .Values.topology.excludeList -}}
    {{- range $resources }}{{ $args = append $args (printf "--topology-exclude=%s=%s" $node .) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $args -}}
{{- end -}}
