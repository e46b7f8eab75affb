"""Runs jobs in container images, with Apptainer or Podman."""
