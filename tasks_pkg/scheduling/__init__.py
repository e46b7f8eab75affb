"""Pure policy: which job gets which resources. Nothing here does input or output."""
