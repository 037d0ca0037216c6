"""`--rerun`: which trials are meant, and removing what the folder holds of them."""

from collections.abc import Sequence

from mi_ray.config.resolve import label
from mi_ray.errors import InputError, unknown
from mi_ray.planning.plan import Job
from mi_ray.store.folder import ResultFolder
from mi_ray.store.manifest import Entry

SHORTEST_ID = 4  # so that a slip of the hand cannot name a sixteenth of the trials


def _has(entry: Entry, key: str, value: str) -> bool:
    held = label(entry.config[key]) if key in entry.config else entry.axes.get(key)
    try:
        return float(value) == held
    except ValueError:
        return held is not None and str(held).lower() == value.lower()


def _named_by(choice: str, jobs: Sequence[Job]) -> list[Job]:
    key, is_setting, value = choice.partition("=")
    if found := [job for job in jobs if choice in (job.entry.arm, "all")]:
        return found
    if is_setting:
        keys = {name: None for job in jobs for name in (*job.entry.config, *job.entry.axes)}
        if key not in keys:
            raise unknown("key in --rerun:", key, keys)
        if found := [job for job in jobs if _has(job.entry, key, value)]:
            return found
        values = {str(label(job.entry.config[key])): None for job in jobs if key in job.entry.config}
        raise unknown(f"value of {key} in --rerun:", value, values)
    found = [job for job in jobs if len(choice) >= SHORTEST_ID and job.id.startswith(choice)]
    if len({job.id for job in found}) > 1:
        raise InputError(f"--rerun {choice}: several trials' ids start so. Give more of the id.")
    if not found:
        names = {name: None for job in jobs for name in (job.entry.arm, job.id) if name}
        raise unknown("trial or arm in --rerun:", choice, [*names, "all"])
    return found


def chosen_jobs(choices: Sequence[str], jobs: Sequence[Job]) -> list[Job]:
    """With the trials that share their training, whose numbers came from the same weights."""
    trainings = {job.shared_id for choice in choices for job in _named_by(str(choice), jobs)}
    return [job for job in jobs if job.shared_id in trainings]


def forget(folder: ResultFolder, jobs: Sequence[Job]) -> None:
    """Weights go first: a record that outlives a kill here is still true, and new numbers need new weights."""
    storage, trainings, ids = folder.storage, {job.shared_id for job in jobs}, {job.id for job in jobs}
    for record in filter(None, map(folder.record, folder.stored_ids())):
        if any(name.rpartition("/")[2][:16] in trainings for name in record.artifacts.values()):
            ids.add(record.trial_id)  # from an earlier run, and measured on those weights
    for place in ("encoders", "staircases", "checkpoints", "trials"):
        for name in storage.list(place) if place in storage.list() else []:
            if name[:16] in trainings or name[:16] in ids:
                storage.delete(f"{place}/{name}")
