# hanse's image. It runs a hub, a site or an agent, and in pods and containers the built-in apps and the sidecar.
#   podman build --tag hanse .
ARG BASE=docker.io/library/python:3.11-slim

FROM ${BASE} AS base
# --build-arg ENGINE=spu adds the fast PSI engine, which SQL's sums across parties also need.
ARG ENGINE=
RUN [ -z "$ENGINE" ] || { apt-get update -qq && apt-get install -qq -y libgomp1 && rm -rf /var/lib/apt/lists/*; }

FROM base AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python3 -m venv /opt/hanse \
    && /opt/hanse/bin/pip install --quiet --no-cache-dir --constraint constraints.txt ".[kubernetes,postgresql,s3,mysql]"
ARG ENGINE=
RUN [ -z "$ENGINE" ] || { HANSE_ENGINES=/opt/hanse/engines /opt/hanse/bin/hanse engine install "$ENGINE" \
    && chmod -R go+rX /opt/hanse/engines; }

FROM base
COPY --from=build /opt/hanse /opt/hanse
RUN useradd --uid 65532 --home-dir /var/lib/hanse --no-create-home hanse && install -d -o hanse /var/lib/hanse
ENV PATH=/opt/hanse/bin:/usr/local/bin:/usr/bin:/bin HANSE_ENGINES=/opt/hanse/engines HANSE_HOME=/var/lib/hanse/home
USER 65532
ENTRYPOINT ["hanse"]
