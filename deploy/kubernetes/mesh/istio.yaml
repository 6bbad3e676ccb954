apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: poissa
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: poissa-server}
  mtls: {mode: STRICT}
  portLevelMtls:
    "9464": {mode: PERMISSIVE}  # Prometheus scrapes pods directly
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: from-sidecar
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: poissa-server}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: istio-system}
      ports: [{port: 15012}]
