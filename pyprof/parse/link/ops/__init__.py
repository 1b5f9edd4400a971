"""From GPU work to its launch call and op, and from backward ops to their forward ops."""
