apiVersion: 1
providers:
  - name: poissa
    type: file
    options: {path: /etc/grafana/dashboards}
