"""The points of a batch, and the axes that they are made from."""
