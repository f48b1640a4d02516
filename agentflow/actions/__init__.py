"""Building blocks for actions."""
