"""Tables of jobs: their columns, conditions on those, groups over seeds, and exports."""
