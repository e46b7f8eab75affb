"""Goes through many jobs quickly, by reading only the parts that a search looks at."""
