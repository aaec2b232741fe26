# A witness in a container. See docs/witness/run-in-docker.md.
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY gossip gossip
COPY witness witness
RUN python3 -m venv /opt/witness \
    && /opt/witness/bin/pip install --no-cache-dir --constraint constraints.txt '.[apprise,postgres]'

FROM python:3.11-slim-bookworm
# For publishers.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client rsync \
    && rm -rf /var/lib/apt/lists/*
RUN groupadd --gid 7916 witness \
    && useradd --uid 7916 --gid 7916 --home-dir /var/lib/witness --shell /usr/sbin/nologin witness \
    && install -d -o witness -g witness /var/lib/witness
COPY --from=build /opt/witness /opt/witness

ENV PATH=/opt/witness/bin:$PATH
ENV WITNESS_CONFIG=/var/lib/witness/witness.toml
ENV WITNESS_INIT_LISTEN=0.0.0.0:7916
USER 7916:7916
WORKDIR /var/lib/witness
# The configuration, the key, the store and the published files. On an empty one, `run` makes no key, and exits.
VOLUME /var/lib/witness
EXPOSE 7916

# Not urllib, which would send this to $HTTP_PROXY.
HEALTHCHECK --interval=30s --timeout=10s --start-period=10m \
    CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 7916); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["witness"]
CMD ["run"]
