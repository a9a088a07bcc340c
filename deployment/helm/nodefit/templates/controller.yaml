{{- $component := list . "controller" -}}
{{- $config := deepCopy .Values.controller.config -}}
{{- if hasKey $config "imageArchitecture" }}{{ fail "controller.config.imageArchitecture: give it as the top-level value imageArchitecture, which also grants what it needs" }}{{ end -}}
{{- if .Values.imageArchitecture.enabled }}{{ $_ := set $config "imageArchitecture" (omit .Values.imageArchitecture "secretNamespaces") }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nodefit.name" . }}-controller
  namespace: {{ quote .Release.Namespace }}
  {{- include "nodefit.metadata" $component | nindent 2 }}
data:
  config.yaml: {{ toYaml $config | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "nodefit.name" . }}-controller
  namespace: {{ quote .Release.Namespace }}
  {{- include "nodefit.metadata" $component | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      {{- include "nodefit.selector" $component | nindent 6 }}
  template:
    metadata:
      {{- include "nodefit.podMetadata" $component | nindent 6 }}
    spec:
      {{- include "nodefit.podSpec" $component | nindent 6 }}
      serviceAccountName: {{ include "nodefit.name" . }}-controller
      topologySpreadConstraints:
        {{- $overNodes := dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "matchLabelKeys" (list "pod-template-hash") }}
        {{- range .Values.controller.topologySpreadConstraints | default (list $overNodes) }}
        {{- $selector := .labelSelector | default (dict "matchLabels" (include "nodefit.selector" $component | fromYaml)) }}
        {{- list (set (deepCopy .) "labelSelector" $selector) | toYaml | nindent 8 }}
        {{- end }}
      containers:
        - name: controller
          {{- include "nodefit.container" . | nindent 10 }}
          command: [/nodefit-controller]
          args:
            - --namespace={{ .Release.Namespace }}
            - --listen=:{{ .Values.controller.port }}
            - --config=/etc/nodefit/config.yaml
            - --instance={{ .Values.instance }}
            - --features={{ .Values.features.enabled }}
            - --topology={{ include "nodefit.topology" . | default "false" }}
            - --dra={{ include "nodefit.dra" . | default "false" }}
            - --owner-role={{ include "nodefit.name" . }}-controller
            {{- if (.Values.setup).enabled }}
            - --setup=true
            {{- end }}
            - --leader-elect
            {{- if .Values.webhook.enabled }}
            - --webhook-listen=:{{ .Values.webhook.port }}
            - --webhook-drain=3s
            - --webhook-external-certificate={{ .Values.webhook.certManager.enabled }}
            {{- end }}
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.controller.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.controller.port }}}
          {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
          {{- end }}
          {{- include "nodefit.httpProbes" (dict "readinessPeriod" 5) | nindent 10 }}
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/nodefit, readOnly: true}
            {{- range .Values.controller.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "nodefit.name" . }}-controller
        {{- range .Values.controller.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if gt (int .Values.controller.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "nodefit.name" . }}-controller
  namespace: {{ quote .Release.Namespace }}
  {{- include "nodefit.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "nodefit.selector" $component | nindent 6 }}
{{- end }}
