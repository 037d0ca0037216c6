"""`mi-ray doctor`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mi_ray.cli.output import print_json, print_table, print_text
from mi_ray.errors import InputError

if TYPE_CHECKING:
    from mi_ray.running.checkup import Checkup

SHOWN_VERSIONS = ("mi-ray", "python", "torch", "cuda", "torchvision", "timm", "ray", "numpy")


def doctor(
    out: Annotated[str, typer.Option(metavar="DIR", help="Where results would go.")] = "results",
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Try this device: cuda:1, mps, cpu. Default: a GPU, if any."),
    ] = None,
    compiled: Annotated[
        bool, typer.Option("--compile", help="Also try train.compile. Takes a minute.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say what a sweep would use on this machine, and what is wrong."""
    from mi_ray.running.checkup import check_machine

    if "://" in out:
        raise InputError("--out must be a folder of this machine. A run checks remote storage as it starts.")
    found = check_machine(Path(out), device, compiled)
    if as_json:
        print_json(asdict(found))
    else:
        print_table(["", "what a sweep would use"], _facts(found))
        if found.paths:
            print()
            print_table(
                ["path", "result", "off the CPU by", "allowed", "seconds"], map(_path_row, found.paths)
            )
        print_text("\n" + ("\n".join(f"Problem: {each}" for each in found.problems) or "No problem found."))
    raise typer.Exit(1 if found.problems else 0)


def _card(card: dict[str, Any]) -> str:
    memory = card["memory_gib"] and f"{card['memory_gib']:.0f} GiB"
    capability = card["capability"] and f"compute capability {card['capability'] / 10}"
    return ", ".join(filter(None, [card["name"], memory, capability, card["fault"]]))


def _facts(found: "Checkup") -> list[tuple[str, str]]:
    from rich.filesize import decimal

    devices, memory, cache = found.devices, found.memory, found.cache
    versions = (f"{name} {found.versions[name]}" for name in SHOWN_VERSIONS if found.versions.get(name))
    in_all = f"{devices['cpus']} CPU core(s), {devices.get('gpus', 0)} usable GPU(s)"
    free = [
        f"{memory[f'{kind}_free_gib']:.1f} of {memory[f'{kind}_gib']:.1f} GiB free{where}"
        for kind, where in (("host", ""), ("gpu", " on the GPU"))
        if f"{kind}_gib" in memory
    ]
    return [
        ("versions", ", ".join(versions)),
        ("device", f"{devices.get('used', 'none')} ({in_all})"),
        *(("NVIDIA", _card(card)) for card in devices["nvidia"]),
        ("driver", found.driver or "none of NVIDIA's"),
        *(
            [("precision", f"`auto` trains in {found.precision}; measuring is in float32")]
            * bool(found.precision)
        ),
        ("memory", "; ".join(free)),
        ("cache", f"{cache['items']} item(s), {decimal(cache['bytes'])}; see `mi-ray cache`"),
        *(
            ("disk", f"{disk['free_gib']:.1f} GiB free in {disk['folder']} ({role})")
            for role, disk in found.disk.items()
        ),
    ]


def _path_row(check: dict[str, Any]) -> list[str]:
    result = "ok" if check["ok"] else "fails" if check["error"] else "differs"
    off = "" if check["difference"] is None else f"{check['difference']:.1g}"
    return [check["path"], result, off, f"{check['tolerance']:g}", f"{check['seconds']:.1f}"]
