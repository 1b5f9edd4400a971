"""A GPU that has shapes and no data: `gpu/` runs a script on it, and `tables/` links what the script did."""
