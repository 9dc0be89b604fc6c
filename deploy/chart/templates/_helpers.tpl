{{- define "kubetide.name" -}}
{{ contains "kubetide" .Release.Name | ternary .Release.Name (printf "%s-kubetide" .Release.Name) | trunc 53 | trimSuffix "-" }}
{{- end }}

{{- define "kubetide.selector" -}}
app.kubernetes.io/name: kubetide
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{- define "kubetide.metadata" -}}
name: {{ include "kubetide.name" .root }}-{{ .part }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "kubetide.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{- define "kubetide.tokenSecret" -}}
{{ .Values.page.tokenSecret | default (printf "%s-page" (include "kubetide.name" .)) }}
{{- end }}

{{- define "kubetide.service" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "kubetide.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "kubetide.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- end }}

{{/* One part: its `args`, which make it listen on port 8080, and any `env` of its own. */}}
{{- define "kubetide.deployment" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .part -}}
{{- $collects := eq .part "collector" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubetide.metadata" . | nindent 2 }}
spec:
  replicas: {{ $collects | ternary 1 $own.replicas }}
  selector:
    matchLabels:
      {{- include "kubetide.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kubetide.selector" . | nindent 8 }}
      annotations:
        {{- toYaml (merge (dict "checksum/settings" (toYaml $values.settings | sha256sum)) $values.podAnnotations) | nindent 8 }}
    spec:
      {{- if $collects }}
      serviceAccountName: {{ include "kubetide.name" .root }}-collector
      {{- end }}
      automountServiceAccountToken: {{ $collects }}
      # A Service's variables would start with KUBETIDE_, as settings do.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $values.image.pullSecrets }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ .part }}
          image: {{ printf "%s:%s" (required "Set image.repository to where you pushed the kubetide image" $values.image.repository) (toString ($values.image.tag | default .root.Chart.AppVersion)) | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args: {{ toJson .args }}
          env:
            - {name: KUBETIDE_BROKER, value: {{ required "Set broker to your Kafka's host:port" $values.broker | quote }}}
            - {name: KUBETIDE_PREFIX, value: {{ $values.prefix | quote }}}
            - {name: KUBETIDE_CONFIG, value: /etc/kubetide/settings/settings.yaml}
            {{- with $values.kafka.passwordSecret }}
            - name: KUBETIDE_KAFKA__PASSWORD
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: password}}
            {{- end }}
            {{- range .env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: settings, mountPath: /etc/kubetide/settings, readOnly: true}
            {{- if $values.kafka.tlsSecret }}
            - {name: tls, mountPath: /etc/kubetide/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        - {name: settings, configMap: {name: {{ include "kubetide.name" .root }}-settings}}
        {{- with $values.kafka.tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
{{- end }}
