"""Query the data, write a report, have it approved, email it."""
