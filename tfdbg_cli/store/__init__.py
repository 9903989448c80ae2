"""The model on disk. The index cache and recordings share one layout."""
