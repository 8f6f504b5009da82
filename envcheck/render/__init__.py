"""Show a report. Nothing here knows of CUDA."""
