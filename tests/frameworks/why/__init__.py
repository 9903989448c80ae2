"""Programs like those that users write, each with the answer that `why` owes."""
