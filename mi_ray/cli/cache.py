"""`mi-ray cache`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from mi_ray.cli.output import print_json, print_table, print_text

if TYPE_CHECKING:
    from mi_ray.data.cache.contents import CachedItem


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove what no running sweep uses.")] = False,
    unused_days: Annotated[
        float, typer.Option(min=0, metavar="N", help="Only what has not been used for N days.")
    ] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show or clear this machine's cache of decoded images."""
    from rich.filesize import decimal

    from mi_ray.data.cache.building import cache_root
    from mi_ray.data.cache.contents import cached_items, remove_item

    items = [item for item in cached_items() if item.unused_days >= unused_days]
    items = [remove_item(item) for item in items] if clear else items
    removed = [item for item in items if clear and not item.in_use]
    kept = [item for item in items if item.in_use or not clear]
    if as_json:
        lists = {"items": list(map(asdict, kept)), "removed": list(map(asdict, removed))}
        return print_json({"folder": cache_root(), "bytes": sum(item.bytes for item in kept), **lists})

    def total(some: list["CachedItem"]) -> str:
        return f"{len(some)} item{'s' * (len(some) != 1)}, {decimal(sum(item.bytes for item in some))}"

    if kept:
        print_table(
            ["item", "size", "last used", "holds"],
            ([item.name, decimal(item.bytes), _last_use(item), item.holds] for item in kept),
        )
    if clear:
        print_text(f"Removed {total(removed)}, from {cache_root()}.{f' In use: {total(kept)}.' * bool(kept)}")
    else:
        advice = " --clear removes them; a run makes again what it needs." * bool(kept)
        print_text(f"{total(kept)}, in {cache_root()}.{advice}")


def _last_use(item: "CachedItem") -> str:
    days = int(item.unused_days)
    return "in use" if item.in_use else f"{days} day{'s' * (days > 1)} ago" if days else "within a day"
