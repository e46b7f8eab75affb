"""Reads the files that TensorBoard, Lightning and Keras write their scalars to."""
