"""Recording PyTorch, one dispatched op at a time. Imported only once the program has torch."""
