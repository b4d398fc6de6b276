"""From stored masks and ground truth to figures. Nothing here needs a model."""
