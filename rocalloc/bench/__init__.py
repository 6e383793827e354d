"""`rocalloc bench`: runs the native programs, and stores, judges and shows their results."""

__all__: list[str] = []
