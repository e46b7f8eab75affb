"""Makes SSH accounts nodes of the embedded pool, and keeps them connected."""
