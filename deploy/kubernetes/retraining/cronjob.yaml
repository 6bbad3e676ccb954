apiVersion: batch/v1
kind: CronJob
metadata:
  name: poissa-retraining
spec:
  schedule: "0 2 1 * *"  # monthly
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid  # two runs would race for the champion's place
  startingDeadlineSeconds: 86400
  successfulJobsHistoryLimit: 3  # their logs say why a version was held back
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      backoffLimit: 0  # a bad table fails the same way again
      activeDeadlineSeconds: 14400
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
              # A version that the checks hold back waits as the challenger, and the Job succeeds.
              args: [train, /data/survey.csv, --study=/data/study.toml, --workers=2, --promote]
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
