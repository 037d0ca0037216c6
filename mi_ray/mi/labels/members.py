"""The readers that compete on one fold: the best setting of each family, with its validation scores."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mi_ray.data.splits import thinned_rows
from mi_ray.mi.labels.fold import LabelFold, Reader, Scorer
from mi_ray.mi.labels.linear import linear_readers
from mi_ray.mi.labels.mixture import mixture_readers
from mi_ray.mi.labels.network import mlp
from mi_ray.mi.labels.pooling import Judge, tamed
from mi_ray.mi.labels.views import views_of

VALIDATION_CELLS, BLOCK_CELLS = 2**22, 2**21  # rows × classes
FEWEST_VALIDATION, MOST_VALIDATION = 1000, 8192
MANY_ROWS = 2000
SETTLED_NATS = 0.05  # a reader this near the labels' entropy leaves too little for further ones to find


@dataclass(frozen=True)
class Member:
    reader: Reader
    scorer: Scorer
    rows: dict[str, Tensor]  # on the axes that it was fitted on
    shares: Tensor | None  # of the classes in training, if some are missing there
    validation: Tensor  # its scores on `validation_rows`

    @classmethod
    def of(cls, fold: LabelFold, task: str, reader: Reader, scorer: Scorer) -> "Member":
        counts = fold.counts(task, "train")
        shares = counts / counts.sum() if fold.targets[task].edges is None and not counts.all() else None
        unscored = cls(reader, scorer, fold.axes.rows, shares, counts.new_empty(0, len(counts)))
        return replace(unscored, validation=unscored.scores("val", fold.shared(validation_rows, task)))

    def scores(self, split: str, chosen: np.ndarray) -> Tensor:
        blocks = np.array_split(
            chosen, math.ceil(len(chosen) * max(self.validation.shape[1], 512) / BLOCK_CELLS)
        )
        scores = torch.cat([self.scorer(self.rows[split][block]) for block in blocks])
        if self.shares is not None:  # a class that training never met is as likely here as anywhere
            scores[:, self.shares == 0] = (scores + self.shares.log()).logsumexp(1, keepdim=True)
        return tamed(scores)


def validation_rows(fold: LabelFold, task: str) -> np.ndarray:
    target = fold.targets[task]
    most = min(max(VALIDATION_CELLS // target.classes, FEWEST_VALIDATION), MOST_VALIDATION)
    return thinned_rows(len(target.codes["val"]), most, target.codes["val"])


def judge_of(folds: list[LabelFold], task: str) -> Judge:
    labels = [fold.labels(task, "val")[fold.shared(validation_rows, task)] for fold in folds]
    units = sum(min(fold.worth(task, "val"), len(part)) for fold, part in zip(folds, labels, strict=True))
    return Judge.of(torch.cat(labels), folds[0].targets[task].classes, units)


def _best_of_each(
    fold: LabelFold, task: str, families: dict[str, list[tuple[Reader, Scorer]]]
) -> dict[str, Member]:
    judge = judge_of([fold], task)

    def nats(member: Member) -> float:
        return judge.roughly_calibrated(member.validation)[0]

    return {
        name: max((Member.of(fold, task, *one) for one in family), key=nats)
        for name, family in families.items()
    }


def _linear(fold: LabelFold, task: str) -> dict[str, Member]:
    return _best_of_each(fold, task, linear_readers(fold, task))


def _best_nats(judge: Judge, members: Iterable[Member]) -> tuple[float, bool]:
    """Those of the best, and whether they leave too little to find."""
    best = max(judge.roughly_calibrated(member.validation)[0] for member in members)
    return best, bool(best > torch.special.entr(judge.shares).sum() - judge.doubt - SETTLED_NATS)


def _non_linear(fold: LabelFold, task: str) -> dict[str, Member]:
    if not len(fold.axes.by_variance):  # constant features
        return {}
    judge, network = judge_of([fold], task), Member.of(fold, task, mlp, mlp(fold, task))
    best, is_settled = _best_nats(judge, [network, *fold.shared(_linear, task).values()])
    if fold.targets[task].edges is not None or is_settled:
        return {"mlp": network}

    def nats_of(scorer: Scorer) -> float:
        return judge.roughly_calibrated(Member.of(fold, task, mlp, scorer).validation)[0]

    return {"mlp": network} | _best_of_each(fold, task, mixture_readers(fold, task, nats_of, best))


def fitted_members(fold: LabelFold, task: str, linear_only: bool) -> dict[str, Member]:
    found, judge = dict[str, Member](), judge_of([fold], task)
    for prefix, view in views_of(fold, task, linear_only).items():
        if found and _best_nats(judge, found.values())[1]:
            break
        members = view.shared(_linear, task)
        # Columns whose loss a linear reader feels were no noise, and with many rows a network copes with the rest.
        lost = (
            _best_nats(judge, fold.shared(_linear, task).values())[0] - _best_nats(judge, members.values())[0]
        )
        is_pointless = prefix == "screened " and lost > SETTLED_NATS and len(fold.rows["train"]) > MANY_ROWS
        if not (linear_only or is_pointless):
            members = members | view.shared(_non_linear, task)
        found |= {prefix + name: member for name, member in members.items()}
    return found


def refitted(fold: LabelFold, task: str, name: str, member: Member) -> Member:
    """The same reader, with the same settings, on other training rows."""
    views = views_of(fold, task, linear_only=not {"ranked", "focused"} & set(name.split()))
    view = views[max((prefix for prefix in views if name.startswith(prefix)), key=len)]
    return Member.of(view, task, member.reader, member.reader(view, task))


def family_of(name: str) -> str:
    """`mlp`, `mixture`, or else `probe`."""
    return next((family for family in ("mlp", "mixture") if family in name), "probe")
