"""Builds the package, installs it as users would, and makes it do its jobs."""
