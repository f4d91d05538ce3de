"""Bytes in, checked data out: traces, tables, scenario files and GAP benchmarks."""
