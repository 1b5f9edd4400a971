"""What watches a trial inside the script's own processes."""
