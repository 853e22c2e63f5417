# A broker with workers:
#
#     docker compose -f docker/compose.yaml --profile gpu up -d      # or --profile cpu
#     docker compose -f docker/compose.yaml exec -T broker hpod broker invite --host localhost > my.invite
#     hpod submit experiment.yaml --broker my.invite
name: hpod

x-worker: &worker
  image: hpod:local
  pull_policy: never
  environment:
    HPOD_BROKER: /run/hpod/invite
  volumes:
    - invite:/run/hpod:ro
  depends_on:
    invite: {condition: service_completed_successfully}
  restart: unless-stopped
  # Time for running trials to save before they are handed back. Keep --notice the same.
  stop_grace_period: 2m
  # PyTorch's data loaders need more than the default 64 MB.
  shm_size: 2gb

services:
  broker:
    image: hpod:local
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        BASE: ${HPOD_BASE:-python:3.11-slim-bookworm}
    # The broker knows its own folder by the host's name, so a new container must have the same one.
    hostname: broker
    command: [broker, start, --foreground, --host, 0.0.0.0, --port, "27600"]
    ports:
      - ${HPOD_PUBLISH:-127.0.0.1}:27600:27600
    volumes:
      - data:/var/lib/hpod
    healthcheck:
      test: [CMD-SHELL, "hpod broker status --json | grep -q '\"running\": true'"]
      # Not `start_interval`, which a Docker Engine older than 25 refuses.
      interval: 10s
      start_period: 10m
    restart: unless-stopped
    stop_grace_period: 2m

  # Runs once, so that the workers get a worker's invite and never see the broker's folder.
  invite:
    image: hpod:local
    pull_policy: never
    entrypoint: [sh, -c]
    command:
      - >-
        umask 077; cd /run/hpod; test -s invite ||
        { hpod broker invite --role worker > invite.part && mv invite.part invite; }
    volumes:
      - data:/var/lib/hpod:ro
      - invite:/run/hpod
    depends_on:
      broker: {condition: service_healthy}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [worker, --notice, 2m]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  cpu-worker:
    <<: *worker
    profiles: [cpu]
    command: [worker, --cpu, --notice, 2m]

volumes:
  data:
  invite:
