"""The three kinds of query (aggregation, selection and limit), and the statistics that they share."""
