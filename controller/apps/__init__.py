"""The built-in features. Each is a folder with a `Plugin`."""
