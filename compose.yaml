# The HTTP API, with its index in PostgreSQL. See docs/http-api.md.
services:
  api:
    build: .
    restart: unless-stopped
    environment:
      MEMWEAVE_API_TOKEN: ${MEMWEAVE_API_TOKEN:?choose a token}
      MEMWEAVE_BACKEND: postgres
      MEMWEAVE_DATABASE_URL: postgresql://memweave:${POSTGRES_PASSWORD}@postgres/memweave
      MEMWEAVE_WORKSPACE_ID: service
    ports:
      - 127.0.0.1:8770-8779:8770 # one for each replica; `docker compose ps` shows which
    volumes:
      - memory:/data
      - models:/home/memweave/.cache
    stop_grace_period: 30s
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:8770/ready')"
      start_period: 5m # the first start downloads the model

  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    environment:
      POSTGRES_USER: memweave
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    ports:
      - 127.0.0.1:5432:5432
    shm_size: 1gb # a parallel HNSW build works in shared memory
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U memweave
      interval: 5s

volumes:
  memory:
  models:
  postgres:
