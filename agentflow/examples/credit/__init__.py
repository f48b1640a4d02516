"""Credit an account, with more approvers the more it is."""
