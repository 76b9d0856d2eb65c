"""Ways in for other tools. Each module needs its own tool installed, and no other."""
