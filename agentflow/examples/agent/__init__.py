"""A model plans, and the table decides: each call is checked, approved if need be, and run as an effect."""
