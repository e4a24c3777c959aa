# HBase, small Spark and Ray clusters and the query service on one machine.
# Checked with `docker compose config`, and its commands have run outside Docker. Docker has never started it.
#
#   docker compose up --build --wait
#   docker compose exec spark-master spark-submit jobs/build_index.py --help
#
# Jobs find Thrift at hbase:9090 and the folder ./data at /data.
# HBase and Spark do not authenticate, so ports are published on loopback only.
name: lumberyard

x-spark: &spark
  build:
    context: .
    target: spark
  init: true
  restart: unless-stopped
  volumes:
    - ./data:/data:ro

x-ray: &ray
  <<: *spark
  profiles: [service]
  shm_size: 1gb # for Ray's object store
  environment: &ray-token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:-} # without one, a node refuses to start

services:
  hbase:
    build:
      context: .
      target: hbase
    init: true
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - hbase:/var/lib/hbase
    stop_grace_period: 2m # to write what is in memory to disk
    healthcheck:
      # Thrift opens its port before HBase can answer.
      test:
        - CMD
        - bash
        - -c
        - ": </dev/tcp/127.0.0.1/9090 && grep -q 'Master has completed initialization' /var/lib/hbase/hbase.log"
      interval: 5s
      start_period: 3m

  spark-master:
    <<: *spark
    hostname: spark-master
    command: spark-class org.apache.spark.deploy.master.Master --host spark-master
    environment:
      # For the drivers that run in this container: where to submit, and how executors reach them.
      MASTER: spark://spark-master:7077
      SPARK_LOCAL_HOSTNAME: spark-master
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false
    ports:
      - 127.0.0.1:8080:8080 # the cluster's page
      - 127.0.0.1:4040:4040 # the running job's page
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/spark-master/7077"]
      interval: 5s
      start_period: 1m
    depends_on:
      hbase:
        condition: service_healthy

  spark-worker:
    <<: *spark
    command: >-
      spark-class org.apache.spark.deploy.worker.Worker
      --cores 2 --memory 2g --work-dir /tmp/spark-work spark://spark-master:7077
    deploy:
      replicas: 2
    depends_on:
      spark-master:
        condition: service_healthy

  ray-head:
    <<: *ray
    hostname: ray-head
    command: lumberyard node --host ray-head --no-workers
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/ray-head/6379"]
      interval: 5s
      start_period: 1m

  # Each gets a search worker, also when more are added with `docker compose up --scale ray-worker=4`.
  ray-worker:
    <<: *ray
    command: [sh, -c, 'exec lumberyard node --host "$$(hostname)" --join ray-head:6379']
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD, pgrep, -x, raylet]
      interval: 5s
      start_period: 1m
    depends_on:
      ray-head:
        condition: service_healthy

  # Once an index is built or created:
  #   export LUMBERYARD_TOKEN=$(openssl rand -hex 16) RAY_AUTH_TOKEN=$(openssl rand -hex 32)
  #   INDEX=name docker compose --profile service up
  service:
    <<: *ray
    hostname: service
    # A program that uses Ray must run on one of its nodes.
    command:
      - sh
      - -c
      - >-
        lumberyard node --host service --join ray-head:6379 --no-workers --detach &&
        exec lumberyard serve "hbase://hbase:9090/$$INDEX" --ray ray-head:6379
        --host 0.0.0.0 --allow-host service --writable
    environment:
      <<: *ray-token
      INDEX: ${INDEX:-index}
      LUMBERYARD_TOKEN: ${LUMBERYARD_TOKEN:-} # without one, it refuses to start
    ports:
      - 127.0.0.1:8642:8642
    stop_grace_period: 2m
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8642/health')"]
      interval: 10s
      start_period: 1m
    depends_on:
      hbase:
        condition: service_healthy
      ray-worker:
        condition: service_healthy

volumes:
  hbase:
