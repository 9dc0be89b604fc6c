# Runs the Deployment shop/cart of the cluster `default` at kubetide's live_target. Remove its own HPA first.
# The Secret `kubetide` in this namespace holds the page's token.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: kubetide
  namespace: shop
spec:
  secretTargetRef:
    - {parameter: token, name: kubetide, key: token}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: cart
  namespace: shop
spec:
  scaleTargetRef: {name: cart}
  # KEDA's default minimum is 0.
  minReplicaCount: 2
  maxReplicaCount: 50
  # On errors from kubetide, run this many or the present count, whichever is more (KEDA 2.17 or newer).
  fallback: {failureThreshold: 3, replicas: 4, behavior: currentReplicasIfHigher}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # live_target already falls calmly.
        scaleDown: {stabilizationWindowSeconds: 0}
  triggers:
    - type: metrics-api
      metricType: AverageValue
      authenticationRef: {name: kubetide}
      metadata:
        url: http://kubetide-page.kubetide:8080/api/keda/default/shop/Deployment/cart
        authMode: bearer
        valueLocation: replicas
        targetValue: "1"
