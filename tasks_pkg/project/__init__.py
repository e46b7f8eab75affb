"""Takes snapshots of a project, pickles calls, and unpacks snapshots on a node."""
