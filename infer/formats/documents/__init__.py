"""Documents and catalogues: files that are parsed whole, and hold markup."""
