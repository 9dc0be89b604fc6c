{{- if .Values.page.enabled }}
{{- $args := list "serve" "--host=0.0.0.0" "--port=8080" }}
{{- range .Values.page.alertmanagers }}
{{- $args = append $args (printf "--alertmanager=%s" .) }}
{{- end }}
{{- $secret := include "kubetide.tokenSecret" . }}
{{- $env := list (dict "name" "KUBETIDE_TOKEN" "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" "token"))) }}
{{- $part := dict "root" . "part" "page" "args" $args "env" $env }}
{{- include "kubetide.deployment" $part }}
---
{{ include "kubetide.service" $part }}
{{- if not .Values.page.tokenSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "kubetide.metadata" $part | nindent 2 }}
data:
  token: {{ lookup "v1" "Secret" .Release.Namespace $secret | dig "data" "token" (randAlphaNum 40 | b64enc) }}
{{- end }}
{{- end }}
