{{- $component := list . "node" -}}
{{- $stateDir := .Values.node.stateDir -}}
{{- $kubelet := include "nodefit.kubelet" . | fromJson -}}
{{- $topology := include "nodefit.topology" . -}}
{{- $podResources := print $kubelet.rootDir "/pod-resources" -}}
{{- /* An upgrade with --reuse-values from 0.2.0 has no such value. */ -}}
{{- $live := dig "live" true .Values.plugin -}}
{{- /* Talos has no /etc/cdi, and none can be made there. */ -}}
{{- $staticCDI := and .Values.plugin.allowCDIKinds (ne (.Values.distribution | default "") "talos") -}}
{{- $hostDirs := include "nodefit.hostDirs" . | fromJson -}}
{{- if not .Values.plugin.allowPaths }}{{ fail "plugin.allowPaths may not be empty: the plugin would fall back to its defaults" }}{{ end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "nodefit.name" . }}-node
  namespace: {{ quote .Release.Namespace }}
  {{- include "nodefit.metadata" $component | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nodefit.selector" $component | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.node.maxUnavailable }}
  template:
    metadata:
      {{- include "nodefit.podMetadata" $component | nindent 6 }}
    spec:
      {{- include "nodefit.podSpec" $component | nindent 6 }}
      # Link events and routes exist only in the host's network namespace.
      hostNetwork: true
      serviceAccountName: {{ include "nodefit.name" . }}-companion
      # The token is projected into the companion alone.
      automountServiceAccountToken: false
      containers:
        {{- if .Values.plugin.enabled }}
        - name: plugin
          {{- if $live }}
          {{- omit (include "nodefit.container" . | fromYaml) "securityContext" | toYaml | nindent 10 }}
          # It changes running containers. allowPrivilegeEscalation cannot be false with SYS_ADMIN.
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SYS_PTRACE, MKNOD, NET_ADMIN, SETUID, SETGID, SYS_CHROOT, SYSLOG]
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          {{- else }}
          {{- include "nodefit.container" . | nindent 10 }}
          {{- end }}
          command: [/nodefit-plugin]
          args:
            - --host-root=/host
            - --config=/etc/nodefit/plugin.yaml
            - --state-dir={{ $stateDir }}
            - --device-plugin-dir={{ $kubelet.devicePluginDir }}
            - --kubelet-root-dir={{ if $kubelet.watchState }}{{ $kubelet.rootDir }}{{ end }}
            - --runtime-root=/host
            {{- with include "nodefit.runtimeSocket" . }}
            - {{ print "--runtime-socket=" . | quote }}
            {{- end }}
            - --live={{ $live }}
            {{- if $live }}
            - --proc-dir=/host-proc
            {{- end }}
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.plugin.allowPaths }}
            - {{ print "--allow-path=" . | quote }}
            {{- end }}
            {{- if kindIs "bool" .Values.plugin.cdi }}
            - --cdi={{ .Values.plugin.cdi }}
            {{- end }}
            - --cdi-dir=/var/run/cdi
            {{- range .Values.plugin.allowCDIKinds }}
            - {{ print "--allow-cdi-kind=" . | quote }}
            {{- end }}
            - --plugin-registry-dir=/plugins_registry
            {{- range .Values.plugin.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- range .Values.plugin.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          # No probe, since each exec costs more than a minute of the plugin. It ends itself if it hangs, and the companion is ready only while connected to it.
          resources:
            {{- toYaml .Values.plugin.resources | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: {{ quote $stateDir }}}
            {{- if $kubelet.watchState }}
            # Without the propagation, this container would keep other pods' volumes mounted after they have gone.
            - {name: kubelet, mountPath: {{ quote $kubelet.rootDir }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            - {name: device-plugins, mountPath: {{ quote $kubelet.devicePluginDir }}}
            {{- if $live }}
            - {name: proc, mountPath: /host-proc, readOnly: true, recursiveReadOnly: IfPossible}
            {{- end }}
            - {name: cdi, mountPath: /var/run/cdi}
            {{- if .Values.plugin.allowCDIKinds }}
            - {name: cdi, mountPath: /host/var/run/cdi, readOnly: true}
            {{- end }}
            {{- if $staticCDI }}
            - {name: static-cdi, mountPath: /host/etc/cdi, readOnly: true}
            # The files that a vendor's spec mounts or runs may be anywhere.
            - {name: whole-root, mountPath: /host/proc/1/root, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if include "nodefit.dra" . }}
            - {name: plugin-registry, mountPath: /plugins_registry}
            {{- end }}
            - {name: os-release, mountPath: /host/etc/os-release, readOnly: true}
            # The host's mount table shows which disks it uses.
            - {name: mounts, mountPath: /host/proc/1/mountinfo, readOnly: true}
            - {name: plugin-config, mountPath: /etc/nodefit, readOnly: true}
            {{- if .Values.plugin.featuresDir }}
            - {name: features, mountPath: /host/etc/kubernetes/node-feature-discovery/features.d, readOnly: true}
            {{- end }}
            {{- if .Values.plugin.deviceInfo }}
            - {name: device-info, mountPath: /host/var/run/k8s.cni.cncf.io/devinfo/dp}
            {{- end }}
            {{- range $path, $_ := $hostDirs }}
            - name: {{ include "nodefit.hostVolume" $path }}
              mountPath: {{ print "/host" $path | quote }}
              readOnly: true
              {{- /* Mounts that the host makes later would arrive writable; only those in allowed paths matter. /run needs them too, or it would keep containers' mounts. */}}
              {{- if not (has $path (concat (list "/sys") ($.Values.plugin.kernelDirs | default list))) }}
              mountPropagation: HostToContainer
              {{- else }}
              recursiveReadOnly: IfPossible
              {{- end }}
            {{- end }}
            {{- range .Values.plugin.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
        {{- end }}
        - name: companion
          {{- include "nodefit.container" . | nindent 10 }}
          command: [/nodefit-companion]
          args:
            - --namespace={{ .Release.Namespace }}
            - --state-dir={{ $stateDir }}
            - --kubelet-root-dir={{ $kubelet.rootDir }}
            - --features={{ .Values.features.enabled }}
            - --dra={{ include "nodefit.dra" . | default "false" }}
            {{- if dig "noPublish" false (.Values.controller.config | default dict) }}
            - --nfd-label=false
            {{- end }}
            {{- include "nodefit.topologyArgs" . | nindent 12 }}
            - --listen=[{{ .Values.companion.address | default "$(HOST_IP)" }}]:{{ .Values.companion.port }}
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.companion.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: HOST_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            {{- range .Values.companion.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.companion.port }}}
          {{- $listensEverywhere := has .Values.companion.address (list "0.0.0.0" "::") }}
          {{- include "nodefit.httpProbes" (dict "readinessPeriod" 10 "host" (ternary "" .Values.companion.address $listensEverywhere)) | nindent 10 }}
          resources:
            {{- toYaml .Values.companion.resources | nindent 12 }}
          volumeMounts:
            {{- /* It hands HostSetups to nodefit-setup through a file there. */}}
            - {name: state, mountPath: {{ quote $stateDir }}, readOnly: {{ not (.Values.setup).enabled }}}
            {{- if $topology }}
            - {name: pod-resources, mountPath: {{ quote $podResources }}, readOnly: true}
            {{- end }}
            {{- range $path, $_ := $kubelet.configMounts }}
            - {name: {{ include "nodefit.hostVolume" (print "/kubelet" $path) }}, mountPath: {{ quote $path }}, readOnly: true}
            {{- end }}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- range .Values.companion.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- /* The kubelet checks each volume ten times a second, so together they cost an idle node more than both programs do. */}}
        - name: state
          hostPath: {path: {{ quote $stateDir }}, type: DirectoryOrCreate}
        {{- if $topology }}
        - name: pod-resources
          hostPath: {path: {{ quote $podResources }}, type: Directory}
        {{- end }}
        {{- if .Values.plugin.enabled }}
        - name: device-plugins
          hostPath: {path: {{ quote $kubelet.devicePluginDir }}, type: Directory}
        {{- if $kubelet.watchState }}
        - name: kubelet
          hostPath: {path: {{ quote $kubelet.rootDir }}, type: Directory}
        {{- end }}
        {{- if $live }}
        - name: proc
          hostPath: {path: /proc, type: Directory}
        {{- end }}
        - name: cdi
          hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
        {{- if $staticCDI }}
        - name: static-cdi
          hostPath: {path: /etc/cdi, type: DirectoryOrCreate}
        - name: whole-root
          hostPath: {path: /, type: Directory}
        {{- end }}
        {{- if include "nodefit.dra" . }}
        - name: plugin-registry
          hostPath: {path: {{ print $kubelet.rootDir "/plugins_registry" | quote }}, type: DirectoryOrCreate}
        {{- end }}
        - name: os-release
          hostPath: {path: /etc/os-release, type: File}
        - name: mounts
          hostPath: {path: /proc/1/mountinfo, type: File}
        - name: plugin-config
          configMap: {name: {{ include "nodefit.name" . }}-plugin}
        {{- with .Values.plugin.featuresDir }}
        {{- if not (isAbs .) }}{{ fail (printf "plugin.featuresDir takes an absolute path, not %q" .) }}{{ end }}
        - name: features
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if .Values.plugin.deviceInfo }}
        - name: device-info
          hostPath: {path: /var/run/k8s.cni.cncf.io/devinfo/dp, type: DirectoryOrCreate}
        {{- end }}
        {{- range $path, $type := $hostDirs }}
        - name: {{ include "nodefit.hostVolume" $path }}
          hostPath: {path: {{ quote $path }}, type: {{ $type }}}
        {{- end }}
        {{- end }}
        {{- range $path, $type := $kubelet.configMounts }}
        - name: {{ include "nodefit.hostVolume" (print "/kubelet" $path) }}
          hostPath: {path: {{ quote $path }}, type: {{ $type }}}
        {{- end }}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
        {{- range .Values.node.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
