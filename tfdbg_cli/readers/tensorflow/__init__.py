"""The encodings that TensorFlow's dump formats share."""
