"""What the host did besides launching work: waiting, allocating and running Python."""
