"""Run coding agents on tasks, in sandboxes, and grade their work."""
