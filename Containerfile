# hanse's image. It runs a hub, a site or an agent, and in pods and containers the built-in apps and the sidecar.
#   podman build --tag hanse .
ARG BASE=docker.io/library/python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python3 -m venv /opt/hanse \
    && /opt/hanse/bin/pip install --quiet --no-cache-dir --constraint constraints.txt ".[kubernetes,postgresql,s3,mysql]"

FROM ${BASE}
COPY --from=build /opt/hanse /opt/hanse
RUN useradd --uid 65532 --home-dir /var/lib/hanse --no-create-home hanse && install -d -o hanse /var/lib/hanse
ENV PATH=/opt/hanse/bin:/usr/local/bin:/usr/bin:/bin HANSE_HOME=/var/lib/hanse/home
USER 65532
ENTRYPOINT ["hanse"]
