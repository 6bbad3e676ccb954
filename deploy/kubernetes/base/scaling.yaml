apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: poissa
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: poissa}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: ContainerResource
      containerResource:
        name: cpu
        container: server
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    scaleDown:  # slowly: each pod that goes ends its streams
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: poissa
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: poissa-server}
