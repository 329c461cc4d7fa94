"""The figures. To add one, write a generator under @row in one of these modules."""

from rows import jobs, images, files, storage, scale, network, clients, bucket

__all__ = ["jobs", "images", "files", "storage", "scale", "network", "clients", "bucket"]
