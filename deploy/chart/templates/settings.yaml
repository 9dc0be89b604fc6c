{{- if dig "kafka" "password" "" .Values.settings }}
{{- fail "A ConfigMap is no place for settings.kafka.password: put it in a Secret, and name that in kafka.passwordSecret" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kubetide.metadata" (dict "root" . "part" "settings") | nindent 2 }}
data:
  settings.yaml: {{ toYaml .Values.settings | quote }}
