# The HTTP API, for compose.yaml. See docs/http-api.md.
FROM python:3.13-slim
COPY pyproject.toml README.md LICENSE /source/
COPY memweave /source/memweave
RUN pip install --no-cache-dir "/source[api,postgres]" \
    && useradd --create-home memweave && install -d -o memweave /data /home/memweave/.cache
USER memweave
CMD ["mem", "api", "-w", "/data", "--host", "0.0.0.0"]
