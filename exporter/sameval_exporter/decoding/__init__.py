"""The prompt encoder and mask decoder, which both families share."""
