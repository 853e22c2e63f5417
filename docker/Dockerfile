# From the repository's root:
#
#     docker build -f docker/Dockerfile -t hpod:local .
#     docker build -f docker/Dockerfile -t hpod:local --build-arg BASE=nvidia/cuda:12.8.1-base-ubuntu24.04 .
#
# BASE is any Debian or Ubuntu image. MongoDB is not in the image: a broker installs it at its first start.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates tini \
        $(python3 -c "import ensurepip" 2>/dev/null || echo python3-venv) \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home hpod \
    && install -d -o hpod -g hpod -m 0700 /var/lib/hpod /run/hpod

# A broker's image does without torch: --build-arg EXTRAS=results
ARG EXTRAS=torch,results
COPY setup.cfg setup.py pyproject.toml README.md /tmp/source/
COPY hpod /tmp/source/hpod
RUN python3 -m venv --system-site-packages /opt/hpod \
    && /opt/hpod/bin/pip install --no-cache-dir "/tmp/source[${EXTRAS}]" \
    && rm -rf /tmp/source

ENV PATH=/opt/hpod/bin:$PATH \
    HPOD_HOME=/var/lib/hpod/home \
    XDG_CACHE_HOME=/var/lib/hpod/cache
USER 10001
WORKDIR /home/hpod
# tini reaps orphans, and passes SIGTERM on to hpod alone.
ENTRYPOINT ["tini", "--", "hpod"]
CMD ["--help"]
