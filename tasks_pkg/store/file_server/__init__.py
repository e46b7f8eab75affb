"""Says where the pool's file server is, and carries its files to those who reach only Redis."""
