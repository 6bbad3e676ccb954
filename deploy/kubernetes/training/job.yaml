apiVersion: batch/v1
kind: Job
metadata:
  name: poissa-training
spec:
  backoffLimit: 0  # a bad table fails the same way again
  activeDeadlineSeconds: 14400
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        app.kubernetes.io/name: poissa-training
        sidecar.istio.io/inject: "false"  # one would keep the Job from ever finishing
    spec:
      restartPolicy: Never
      containers:
        - name: training
          image: poissa
          # Without --promote, any version after the first waits as the challenger.
          args: [train, /data/survey.csv, --study=/data/study.toml, --workers=2]
          workingDir: /tmp
          env:
            - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 8Gi}
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: poissa-training-data, readOnly: true}
