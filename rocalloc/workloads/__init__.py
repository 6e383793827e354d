"""Workload files, and running them: yaml_tree -> schema -> loader -> runner -> report."""
