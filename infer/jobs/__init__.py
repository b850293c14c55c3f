"""Jobs: files to windows of texts and back, with resuming and a report."""
