"""The server for TensorFlow's grpc:// debug URLs. Only `tfdbg-cli listen` imports it.

`server` carries bytes, and is all that needs grpcio. A `stream` interprets them, asks the `job`
what the user wants watched, and hands the `writer` what is to be kept.
"""
