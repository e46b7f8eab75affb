# A whole pool on one host. docs/how-to/lab.md says how to use it.
name: jobyard

x-service: &service
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    redis: {condition: service_healthy}

x-address: &address
  JOBYARD_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD, in letters and digits}@redis:6379

x-checks: &checks
  interval: 30s
  timeout: 20s
  start_period: 30s

x-worker: &worker
  <<: *service
  depends_on:
    redis: {condition: service_healthy}
    ui: {condition: service_healthy}
  environment:
    <<: *address
    JOBYARD_FILES:
    JOBYARD_CPUS:
    JOBYARD_MEMORY:
    AWS_ENDPOINT_URL:
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
  volumes: ["state:/state"]
  # For data loaders, which Docker's 64 MB would not hold.
  shm_size: 2gb
  # A job's grace is 30 s by default, and its files must then go up.
  stop_grace_period: ${STOP_PERIOD:-2m}
  healthcheck:
    <<: *checks
    test: ["CMD-SHELL", "jobyard workers --json | grep -q \"host.: .$$(uname -n)\\\"\""]

services:
  redis:
    image: valkey/valkey:9
    user: valkey
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set REDIS_PASSWORD, in letters and digits}
    # The settings come on standard input, which keeps the password off the command line.
    command:
      - sh
      - -c
      - |
        exec valkey-server - <<END
        bind 0.0.0.0
        port 6379
        dir /data
        save ""
        appendonly yes
        appendfsync always
        hash-max-ziplist-value 1024
        maxmemory-policy noeviction
        requirepass "$$REDISCLI_AUTH"
        END
    volumes: ["data:/data"]
    ports: ["${REDIS_LISTEN:-127.0.0.1}:6379:6379"]
    stop_grace_period: 1m
    healthcheck:
      test: ["CMD-SHELL", "valkey-cli -p 6379 ping | grep -q PONG"]
      interval: 5s
      start_period: 5m

  worker:
    <<: *worker
    command: ["jobyard", "worker", "-Q", "default", "-c", "${SLOTS:-2}"]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: ["jobyard", "worker", "-Q", "gpu,default", "-c", "${SLOTS:-2}"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  monitor:
    <<: *service
    environment: *address
    command: ["celery", "-A", "scheduler", "beat"]
    healthcheck:
      <<: *checks
      test: ["CMD", "jobyard", "doctor", "monitor"]

  flower:
    <<: *service
    environment:
      <<: *address
      FLOWER_BASIC_AUTH: ${FLOWER_LOGIN:?Set FLOWER_LOGIN to user:password}
    command:
      - celery
      - -A
      - workers
      - flower
      - --address=0.0.0.0
      - --port=5555
      - --purge-offline-workers=0
      - --tasks-columns=name,uuid,state,kwargs,result,received,runtime,worker
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *checks
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1", 5555);
          c.request("GET", "/healthcheck"); assert c.getresponse().status == 200

  # `docker compose logs ui` shows the link with its token. It is also the pool's file server.
  ui:
    <<: *service
    hostname: ui
    environment:
      <<: *address
      JOBYARD_FILES:
      AWS_ENDPOINT_URL:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
    volumes: ["state:/state"]
    command:
      [jobyard, ui, --host, "0.0.0.0", --port, "8765", --serve-files, "6380", --no-browser]
    ports: ["127.0.0.1:8765:8765", "${REDIS_LISTEN:-127.0.0.1}:6380:6380"]
    healthcheck:
      <<: *checks
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1", 8765);
          c.request("GET", "/"); assert c.getresponse().status == 401

volumes:
  data:
  state:
