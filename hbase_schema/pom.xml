<?xml version="1.0" encoding="UTF-8"?>
<!-- Lists the jars of a standalone HBase with its Thrift server. `standalone` resolves it; nothing is compiled. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>lumberyard</groupId>
  <artifactId>standalone-hbase</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <hbase.version>2.4.17</hbase.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.hbase</groupId>
      <artifactId>hbase-server</artifactId>
      <version>${hbase.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hbase</groupId>
      <artifactId>hbase-thrift</artifactId>
      <version>${hbase.version}</version>
    </dependency>
    <!-- HBase leaves the choice of a logger to its distribution. -->
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-reload4j</artifactId>
      <version>1.7.33</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.6.1</version>
        <configuration>
          <includeScope>runtime</includeScope>
          <!-- Hadoop brings the abandoned logger that reload4j replaces. -->
          <excludeArtifactIds>log4j,slf4j-log4j12</excludeArtifactIds>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
