"""The index as rows of one HBase table, reached through Thrift. `hbase_schema/README.md` describes the rows."""
