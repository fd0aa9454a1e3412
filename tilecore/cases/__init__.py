"""Case files and tables: reading them, and working through them at any scale."""
