# Two images for docker-compose.yml: the targets `hbase` and `spark`.
FROM python:3.11-slim-bookworm AS java
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home lumberyard
WORKDIR /opt/lumberyard

# Starting HBase once downloads its jars and shows that they work. Maven stays behind in this stage.
FROM java AS jars
RUN apt-get update && apt-get install --yes --no-install-recommends maven
COPY hbase_schema hbase_schema
USER lumberyard
RUN hbase_schema/standalone start && hbase_schema/standalone stop

FROM java AS hbase
COPY --from=jars --chown=lumberyard /home/lumberyard/.cache /home/lumberyard/.cache
COPY hbase_schema hbase_schema
RUN install --directory --owner=lumberyard /var/lib/hbase
USER lumberyard
EXPOSE 9090
CMD ["hbase_schema/standalone", "start", "--foreground", "--listen", "0.0.0.0", "--dir", "/var/lib/hbase"]

# One image for drivers, workers and the service, which must agree on the versions of Python, Spark and Ray.
FROM java AS spark
COPY pyproject.toml README.md LICENSE /usr/src/lumberyard/
COPY lumberyard /usr/src/lumberyard/lumberyard
RUN pip install --no-cache-dir "/usr/src/lumberyard[spark,hbase,ray,serve]"
USER lumberyard
# Machine code is keyed by the processor. Compose builds where it runs; anywhere else they are compiled again.
RUN python -c "from lumberyard.index.warmup import ensure_compiled; ensure_compiled()"
COPY jobs jobs
