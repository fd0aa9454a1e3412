"""The C++ export: tilers that are generated from the Python planners, and their test files."""
