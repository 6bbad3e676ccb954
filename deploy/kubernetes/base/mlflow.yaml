# MLflow has no login here. network.yaml admits only the server and the training Job.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mlflow
spec:
  serviceName: mlflow
  replicas: 1  # SQLite
  selector:
    matchLabels: {app.kubernetes.io/name: mlflow}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mlflow
        sidecar.istio.io/inject: "false"  # training has none, and must reach this pod
    spec:
      containers:
        - name: mlflow
          image: poissa
          command: [mlflow]
          args:
            - server
            - --host=0.0.0.0
            - --port=5000
            - --workers=1
            - --backend-store-uri=sqlite:////var/lib/poissa/mlflow.db
            - --artifacts-destination=/var/lib/poissa/mlartifacts
            - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
          env:
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
          ports:
            - {name: http, containerPort: 5000}
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 768Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: registry, mountPath: /var/lib/poissa}
      volumes:
        - name: registry
          persistentVolumeClaim: {claimName: mlflow}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mlflow
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {app.kubernetes.io/name: mlflow}
  ports:
    - {name: http, port: 5000}
