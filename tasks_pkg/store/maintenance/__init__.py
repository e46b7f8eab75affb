"""The steps of the monitor's checks."""
