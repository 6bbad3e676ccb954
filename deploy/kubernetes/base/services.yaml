# Istio takes a port's protocol from its name, and would read one named grpc as plaintext.
apiVersion: v1
kind: Service
metadata:
  name: poissa
spec:
  selector: {app.kubernetes.io/name: poissa-server}
  ports:
    - {name: tls, port: 50051}
---
# An address for each ready pod, for clients that balance their own calls.
apiVersion: v1
kind: Service
metadata:
  name: poissa-pods
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: poissa-server}
  ports:
    - {name: tls, port: 50051}
---
# For Prometheus, which must also see the pods that are not ready.
apiVersion: v1
kind: Service
metadata:
  name: poissa-metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: poissa-server}
  ports:
    - {name: http-metrics, port: 9464}
