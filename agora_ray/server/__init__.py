"""The Serve app and the page."""
