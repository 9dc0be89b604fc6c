{{- if .Values.worker.enabled }}
{{- $env := list (dict "name" "KUBETIDE_WORKER__HOST" "value" "0.0.0.0") }}
{{- $part := dict "root" . "part" "worker" "args" (list "worker" "--port=8080") "env" $env }}
{{- include "kubetide.deployment" $part }}
---
{{ include "kubetide.service" $part }}
{{- end }}
