apiVersion: apps/v1
kind: Deployment
metadata:
  name: poissa
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: poissa-server}
  # A new pod has no cached model, so an old one goes only when its successor is serving.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: poissa-server}
      annotations:
        # If Istio adds a sidecar, it must outlast the drain. By default it leaves after 5 seconds.
        proxy.istio.io/config: '{"terminationDrainDuration": "33s", "holdApplicationUntilProxyStarts": true}'
    spec:
      terminationGracePeriodSeconds: 35  # the preStop sleep, the drain of 20, and a margin
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: poissa-server}
      containers:
        - name: server
          image: poissa
          args:
            - serve
            - --host=0.0.0.0
            - --port=50051
            - --metrics-host=0.0.0.0
            - --metrics-port=9464
            - --workers=1
            - --cache-dir=/var/lib/poissa/cache
            - --callers=/etc/poissa/callers.toml
            - --tls-cert=/etc/poissa/tls.crt
            - --tls-key=/etc/poissa/tls.key
          env:
            - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
          ports:
            - {name: tls, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # The kubelet's gRPC probe cannot speak TLS. ../mesh uses it, on a plain port.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          lifecycle:
            preStop:  # lets the Service forget the pod before its port closes
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: secrets, mountPath: /etc/poissa, readOnly: true}
            - {name: cache, mountPath: /var/lib/poissa}
      volumes:
        - name: secrets
          secret: {secretName: poissa, defaultMode: 0440}
        - name: cache
          emptyDir: {}
