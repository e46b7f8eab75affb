"""The work that scripts have left for later, because they had spent their budgets."""
