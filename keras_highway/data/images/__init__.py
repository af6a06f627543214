"""Image files, and the folders and record files that hold them."""
