# One machine. Run deploy/make-secrets first; see docs/deploy.md.
name: poissa

x-confined: &confined
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-poissa: &poissa
  <<: *confined
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  environment:
    MLFLOW_TRACKING_URI: http://mlflow:5000

services:
  mlflow:
    <<: *poissa
    entrypoint: [mlflow]
    command:
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --backend-store-uri=sqlite:////var/lib/poissa/mlflow.db
      - --artifacts-destination=/var/lib/poissa/mlartifacts
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: ["registry:/var/lib/poissa"]
    networks: [registry, mlflow-ui]
    ports: ["127.0.0.1:5000:5000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:5000/health')"]
      interval: 10s
      start_period: 60s

  # It does not wait for MLflow: during an outage it starts from its cache.
  server:
    <<: *poissa
    command:
      - serve
      - --host=0.0.0.0
      - --port=50051
      - --metrics-host=0.0.0.0
      - --metrics-port=9464
      - --workers=${POISSA_WORKERS:-2}
      - --cache-dir=/var/lib/poissa/cache
      - --audit-log=/var/lib/poissa/audit.log
      - --tls-cert=/etc/poissa/tls.crt
      - --tls-key=/etc/poissa/tls.key
      - --callers=/etc/poissa/callers.toml
    volumes:
      - server:/var/lib/poissa
      # The folder, not its files, so that a replaced file is seen.
      - {type: bind, source: ./secrets/server, target: /etc/poissa, read_only: true, bind: {create_host_path: false}}
    networks: [registry, monitoring]
    ports: ["127.0.0.1:50051:50051"]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 10s
      start_period: 60s

  # For `docker compose run`: train, models, promote, rollback. It has no route out.
  cli:
    <<: *poissa
    profiles: [cli]
    restart: "no"
    working_dir: /tmp
    networks: [registry]
    depends_on:
      mlflow: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    networks: [monitoring]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.1
    secrets: [grafana-password]
    volumes:
      - ./grafana/grafana.ini:/etc/grafana/grafana.ini:ro
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    networks: [monitoring]
    ports: ["127.0.0.1:3000:3000"]

networks:
  registry: {internal: true}
  mlflow-ui: {}  # an internal network cannot publish a port
  monitoring: {}

volumes:
  registry: {}
  server: {}
  prometheus: {}
  grafana: {}

secrets:
  grafana-password: {file: ./secrets/grafana.password}
