"""Wide windows, one axis at a time, at a cost that hardly depends on their width."""
