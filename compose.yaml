# PostgreSQL with pgvector, for the postgres backend. Not yet tested; see docs/postgres.md.
services:
  postgres:
    image: pgvector/pgvector:pg16
    restart: unless-stopped
    environment:
      POSTGRES_USER: memweave
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    ports:
      - 127.0.0.1:5432:5432
    shm_size: 1gb # a parallel HNSW build works in shared memory
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U memweave
      interval: 5s

volumes:
  postgres:
