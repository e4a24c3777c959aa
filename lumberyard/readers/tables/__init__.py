"""From a table as people save it to series: where its data begins, what its columns are for, and what cells mean."""
