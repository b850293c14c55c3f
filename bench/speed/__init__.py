"""`sampan bench`: Sampan beside its peers, each in a process of its own."""
