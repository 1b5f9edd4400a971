"""A folder that goes on `PYTHONPATH`, for the sake of its `sitecustomize`."""
