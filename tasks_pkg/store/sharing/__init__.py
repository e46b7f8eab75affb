"""What each owner holds, whose jobs wait for their turn, quotas, and preemption."""
