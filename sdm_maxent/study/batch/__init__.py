"""The `run` command: species x regions x scenarios.

study_file, study   the TOML text, and what it asks for
plan, stamps        the jobs, and which of them are done already
batches             jobs that share a pass over the layers, as a worker runs them
engines             sharing out the batches: to processes here, or to a Dask `cluster`
richness, overview  what the study adds to its jobs' folders
run                 all of that in order
"""
