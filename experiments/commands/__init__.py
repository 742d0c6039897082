"""What the commands on users' own files do."""
