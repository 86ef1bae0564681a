# docs/deployment.md explains this file.
name: wheresplat

x-confined: &confined
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-cuda: &cuda
  image: wheresplat:cuda
  pull_policy: build
  build: {context: ., dockerfile: docker/cuda.Dockerfile}
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: 1, capabilities: [gpu]}

x-cpu: &cpu
  image: wheresplat:cpu
  pull_policy: build
  build: {context: ., dockerfile: docker/cpu.Dockerfile}

x-serve: &serve
  restart: unless-stopped
  stop_grace_period: 70s  # the server drains for up to 60
  ports: ["${WHERESPLAT_PUBLISH:-127.0.0.1:8000}:8000"]
  volumes: ["maps:/maps", "cache:/cache"]
  environment:  # passed on from the shell or from .env
    WHERESPLAT_API_KEY:
    WHERESPLAT_ADMIN_KEY:
    WHERESPLAT_ALLOW_NO_KEY:
    WHERESPLAT_CORS_ORIGIN:
    WHERESPLAT_MEMORY_MB:
    WHERESPLAT_QUEUE_SIZE:
    WHERESPLAT_GEOID_HEIGHT:
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
    interval: 10s
    timeout: 5s
    start_period: 600s  # with a cold cache, kernels compile for the CPU and then for the card

x-build: &build
  profiles: [jobs]
  entrypoint: [wheresplat, build]
  command: [/capture, -o, "/maps/${MAP:-site}.wsmap"]
  volumes: ["maps:/maps", "cache:/cache", "${CAPTURE:-./capture}:/capture:ro"]
  environment:
    TMPDIR: /cache  # a video's frames may not fit in memory
  healthcheck: {disable: true}

services:
  serve:
    <<: [*confined, *cuda, *serve]
    profiles: ["", cuda]  # "" is on only when no profile is asked for

  serve-cpu:
    <<: [*confined, *cpu, *serve]
    profiles: [cpu]

  build:
    <<: [*confined, *cuda, *build]

  build-cpu:
    <<: [*confined, *cpu, *build]

volumes:
  maps:
  cache:
