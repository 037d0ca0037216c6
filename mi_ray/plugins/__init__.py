"""Users' own code: how it is named, fingerprinted, sent to workers and blamed."""

from mi_ray.plugins.plugin import Plugin as Plugin
from mi_ray.plugins.plugin import is_plugin as is_plugin
from mi_ray.plugins.plugin import resolve as resolve

__all__: list[str] = []
