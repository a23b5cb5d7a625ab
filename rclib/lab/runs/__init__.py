"""What names a run, where runs are kept, and `Study`."""
