"""One framework-neutral picture of a dump. It imports nothing else of this package."""
