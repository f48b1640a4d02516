"""What the approvers' and the operators' pages share."""
