"""Where files come from: folders, archives and downloads."""
