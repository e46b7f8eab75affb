"""Shows messages and progress to the user."""
