"""Fill an order across a database, an HTTP service and mail, and undo it all if it goes wrong."""
