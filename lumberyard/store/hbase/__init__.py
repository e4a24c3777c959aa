"""The index as rows of one HBase table, reached through Thrift. `hbase_schema/README.md` describes the rows.

A plain *region* here is a part of one of our trees. A range of rows that HBase serves is always an "HBase region".
"""
