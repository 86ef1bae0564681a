# faiss-gpu is built for CUDA 12, so torch, gsplat's kernels and numba-cuda are too.
FROM nvidia/cuda:12.8.1-devel-ubuntu24.04 AS build

# Ubuntu drops old versions of its packages, so they cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cu128 torch==2.11.0 \
    && pip install --no-cache-dir gsplat==1.5.3 "packaging>=24" "setuptools>=70"

# Turing to Blackwell. gsplat compiles when first imported, unless it finds a `gsplat.csrc`.
ARG TORCH_CUDA_ARCH_LIST="7.5;8.0;8.6;8.9;9.0;10.0;12.0+PTX"
ARG MAX_JOBS=4
WORKDIR /opt/venv/lib/python3.12/site-packages
RUN TORCH_EXTENSIONS_DIR=/tmp/kernels python -c "import gsplat.cuda._backend" \
    && cp /tmp/kernels/gsplat_cuda/gsplat_cuda.so gsplat/ \
    && echo "from .gsplat_cuda import *" > gsplat/csrc.py

# Not the `cuda` extra, which is for CUDA 13. Naming torch keeps NVVM to the version of its libraries.
RUN pip install --no-cache-dir torch==2.11.0 "numba-cuda[cu12]==0.30.4"

# The two FAISS packages own the same files, so one must go before the other comes.
COPY . /src
# "[ray]" adds Ray Serve.
ARG EXTRAS=""
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "/src$EXTRAS" \
    && pip uninstall -y faiss-cpu \
    && pip install --no-cache-dir faiss-gpu==1.15.1


# No toolkit and no nvcc: the wheels bring the CUDA libraries and NVVM, and the host its driver.
FROM ubuntu:24.04

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libgomp1 python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /cache --no-create-home wheresplat \
    && install -d -o wheresplat /maps /cache
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
RUN python -c "import torch, faiss; from gsplat import csrc; faiss.GpuIndexFlatIP, csrc.intersect_tile"

# `cuda` and not `auto`: without its GPU the container should fail, not crawl.
ENV HOME=/cache NUMBA_CACHE_DIR=/cache/numba WHERESPLAT_HOST=0.0.0.0 WHERESPLAT_DEVICE=cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
WORKDIR /maps
# Compiles the CPU's kernels into /cache, which a new volume starts as a copy of. Numba must be able
# to write there even to read them, and compiles them again for another model of processor.
RUN wheresplat doctor --device cpu
VOLUME /cache
EXPOSE 8000
ENTRYPOINT ["wheresplat"]
CMD ["serve", "/maps"]
