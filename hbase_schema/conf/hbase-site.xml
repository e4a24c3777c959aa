<?xml version="1.0" encoding="UTF-8"?>
<!-- `standalone` supplies the standalone.* values as Java system properties. -->
<configuration>
  <!-- One JVM on the local file system, which cannot promise to survive a power cut. -->
  <property><name>hbase.cluster.distributed</name><value>false</value></property>
  <property><name>hbase.rootdir</name><value>file://${standalone.dir}/data</value></property>
  <property><name>hbase.tmp.dir</name><value>${standalone.dir}/tmp</value></property>
  <property><name>hbase.zookeeper.property.dataDir</name><value>${standalone.dir}/zookeeper</value></property>
  <property><name>hbase.unsafe.stream.capability.enforce</name><value>false</value></property>
  <property><name>hbase.wal.provider</name><value>filesystem</value></property>

  <!-- Loopback only, and no web pages: nothing here authenticates. -->
  <property><name>hbase.zookeeper.quorum</name><value>127.0.0.1</value></property>
  <property><name>hbase.zookeeper.property.clientPortAddress</name><value>127.0.0.1</value></property>
  <property><name>hbase.zookeeper.property.clientPort</name><value>${standalone.zookeeper.port}</value></property>
  <property><name>hbase.master.hostname</name><value>localhost</value></property>
  <property><name>hbase.master.ipc.address</name><value>127.0.0.1</value></property>
  <property><name>hbase.master.port</name><value>${standalone.master.port}</value></property>
  <property><name>hbase.master.info.port</name><value>-1</value></property>
  <property><name>hbase.unsafe.regionserver.hostname</name><value>localhost</value></property>
  <property><name>hbase.regionserver.ipc.address</name><value>127.0.0.1</value></property>
  <property><name>hbase.regionserver.port</name><value>${standalone.regionserver.port}</value></property>
  <property><name>hbase.regionserver.info.port</name><value>-1</value></property>
  <property><name>hbase.localcluster.assign.random.ports</name><value>false</value></property>
  <property><name>hbase.thrift.info.port</name><value>-1</value></property>

  <!-- The default of 10 seconds could abort HBase while a build keeps every core busy. -->
  <property><name>zookeeper.session.timeout.localHBaseCluster</name><value>40000</value></property>

  <!-- There is one region server, so do not wait for others. -->
  <property><name>hbase.master.wait.on.regionservers.mintostart</name><value>1</value></property>
  <property><name>hbase.master.wait.on.regionservers.maxtostart</name><value>1</value></property>

  <!-- Creating and deleting tables is mostly waiting. Poll sooner, and more often to stay as patient. -->
  <property><name>hbase.assignment.dispatch.wait.msec</name><value>1</value></property>
  <property><name>hbase.procedure.remote.dispatcher.delay.msec</name><value>1</value></property>
  <property><name>hbase.client.pause</name><value>5</value></property>
  <property><name>hbase.client.retries.number</name><value>70</value></property>

  <!-- Shares of the heap: an index is written once and read often. -->
  <property><name>hfile.block.cache.size</name><value>0.5</value></property>
  <property><name>hbase.regionserver.global.memstore.size</name><value>0.25</value></property>

  <!-- Nothing replicates from here, so spent logs and files can go after a minute. They double a build's size. -->
  <property><name>hbase.master.cleaner.interval</name><value>60000</value></property>
  <property><name>hbase.master.logcleaner.ttl</name><value>60000</value></property>
  <property><name>hbase.master.hfilecleaner.ttl</name><value>60000</value></property>

  <!-- With a queue, the seventeenth connection waits until another closes. Without, it gets a thread. -->
  <property><name>hbase.thrift.maxQueuedRequests</name><value>0</value></property>
</configuration>
