"""What every other folder may use: options, settings, geometry, RLE and batches."""
