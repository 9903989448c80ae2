"""Every command on every format, at three sizes, to find what grows faster than its job."""
