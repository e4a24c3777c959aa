"""From the times in a table's cells to nanoseconds in UTC."""
