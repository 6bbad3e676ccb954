# From the repository's root: docker build -f deploy/Dockerfile -t poissa:0.1.0 .
# One image serves, trains and runs MLflow, so that client and registry share a version.
FROM python:3.11-slim-bookworm AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/poissa UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
RUN pip install --no-cache-dir uv==0.14.0
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --extra s3 --extra postgresql --no-install-project
COPY . .
RUN uv sync --locked --no-dev --extra s3 --extra postgresql --no-editable

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin poissa \
    && install -d -o poissa -g poissa -m 700 /var/lib/poissa
COPY --from=build /opt/poissa /opt/poissa
# HOME is for libraries' caches: the root file system may be read-only.
ENV PATH=/opt/poissa/bin:$PATH HOME=/tmp MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=true
USER 10001:10001
WORKDIR /var/lib/poissa
EXPOSE 50051 9464
ENTRYPOINT ["poissa"]
CMD ["--help"]
