"""Listing and deleting the layers in the cache. This needs no pool."""

from __future__ import annotations

from ..settings import CondorSettings, load_settings
from .cache import Cache, Layer


def list_layers(settings: CondorSettings | None = None) -> list[Layer]:
    """List the layers of the environments that were built to be sent to nodes.

    Args:
        settings: Settings to use in place of those in Jupyter's config folders.

    Returns:
        The layers. The one that was used last comes first.
    """
    return Cache(settings or load_settings()).layers()


def delete_layers(*names: str, settings: CondorSettings | None = None) -> list[Layer]:
    """Delete layers from the cache. They are built again when they are needed.

    Args:
        names: The names of the layers. With none, all that nothing needs are deleted.
        settings: Settings to use in place of those in Jupyter's config folders.

    Returns:
        The layers that were deleted.

    Raises:
        NotFound: There is no such layer. Nothing is deleted.
        WrongState: A run, kernel or job needs one of them. Nothing is deleted.
    """
    return Cache(settings or load_settings()).delete(names)
