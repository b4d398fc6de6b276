"""From logits to masks, and how masks are stored."""
