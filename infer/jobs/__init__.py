"""Between files and records: formats, jobs, resuming and reports."""
