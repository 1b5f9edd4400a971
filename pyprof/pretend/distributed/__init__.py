"""The other ranks of a job, which exist only as the answers that the first one gets from its collectives."""
