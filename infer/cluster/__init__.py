"""Run the windows of a job on a dask.distributed cluster."""
