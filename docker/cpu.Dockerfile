FROM debian:bookworm-slim

# Debian drops old versions of its packages, so they cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libgomp1 python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv \
    && useradd --uid 10001 --home-dir /cache --no-create-home wheresplat \
    && install -d -o wheresplat /maps /cache
ENV PATH=/opt/venv/bin:$PATH

# PyPI's torch would bring several GB of CUDA libraries.
ARG TORCH_SOURCE="--index-url https://download.pytorch.org/whl/cpu"
# hadolint ignore=DL3013,SC2086
RUN pip install --no-cache-dir $TORCH_SOURCE torch==2.13.0

COPY . /src
# "[ray]" adds Ray Serve.
ARG EXTRAS=""
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "/src$EXTRAS"

ENV HOME=/cache NUMBA_CACHE_DIR=/cache/numba WHERESPLAT_HOST=0.0.0.0
USER 10001
WORKDIR /maps
# Compiles the CPU's kernels into /cache, which a new volume starts as a copy of. Numba must be able
# to write there even to read them, and compiles them again for another model of processor.
RUN wheresplat doctor --device cpu
VOLUME /cache
EXPOSE 8000
ENTRYPOINT ["wheresplat"]
CMD ["serve", "/maps"]
