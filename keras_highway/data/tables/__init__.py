"""Tables, in files or as DataFrames."""
