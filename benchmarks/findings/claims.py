"""The rows of docs/findings.md: each published claim in a few words."""

from typing import NamedTuple


class PublishedClaim(NamedTuple):
    report: str
    name: str  # in that sweep's `claims`
    text: str
    paper: str = ""  # if empty, it depends on the run, and is taken from its summary
    case: str = ""  # if set, only the findings of this case


def _of(report: str, *rows: tuple[str, ...]) -> list[PublishedClaim]:
    return [PublishedClaim(report, *row) for row in rows]


_BATCHES = [
    ("beyond_the_limit", "K=2 passes log(2K−1)", "+4.4 bits"),
    ("bits_unharmed", "K=2 loses no information", "6 bits"),
    ("accuracy_unharmed", "K=2 loses no accuracy", "Over 96%"),
]
CHAPTER_5 = [
    *_of(
        "infomin",
        ("keeps_unshared", "Encoders keep what pairs do not share", "80.6% on colour"),
        ("position_always", "Position is always learned", "§5.3.3"),
        ("sharing_is_harmless", "Sharing more does no harm", "99.2% on digit"),
    ),
    *_of("batch_size", *((*row, "equal epochs") for row in _BATCHES)),
    *_of(
        "batch_size",
        *((name, f"{text}, at equal steps", "–", "equal steps") for name, text, _ in _BATCHES[1:]),
    ),
    *_of(
        "temperature",
        ("mi_ranks", "Same-class MI ranks as accuracy does", "τ 0.661"),
        ("mi_ranks_best", "Its τ leads five metrics", "+0.409"),
        ("mi_correlates", "It correlates highly", "r 0.899"),
        ("mi_correlates_best", "Its r leads them", "+0.452"),
        ("bounds_do_not_predict", "Loss bounds do not (Table 5.4)", "r −0.409"),
    ),
    *_of(
        "pretrained",
        ("mi_ranks", "It ranks pretrained encoders", "τ 0.62–0.88"),
        ("mi_ranks_best", "Its τ leads there", "First"),
        ("mi_correlates", "It correlates highly there", "r 0.94–0.98"),
        ("mi_correlates_best", "Its r leads there", "First"),
        ("mi_explains", "It explains accuracy (Fig. 4.13)", "R² 0.907"),
    ),
    *_of(
        "augmentation",
        ("peak", "Jitter gives digit a peak", "Fig. 5.16", "digit, colour jitter"),
        ("peak", "Jitter gives position a peak", "Fig. 5.16", "position, colour jitter"),
        ("peak", "Cropping gives colour a peak", "Fig. 5.17", "color, cropping"),
    ),
    *_of(
        "negatives",
        ("related_help", "Related negatives help", "+1.92, +0.78"),
        ("unrelated_harm", "Unrelated negatives harm", "−2.6 to −16.2"),
        ("noise_harms", "Noise as negatives harms", "−5.9, −25.6"),
    ),
    *_of(
        "losses",
        ("unsupervised_matches", "An unsupervised loss matches the class loss", "+1.0, −2.9, +1.2"),
        ("supcon_beats_class", "SupCon beats the class loss", "§5.4"),
    ),
]
CHAPTER_4 = [
    *_of(
        "estimators",
        ("joint_critic", "NWJ and JS: joint beats separable", "§4.3.1"),
        ("joint_beats_bilinear", "Joint beats bilinear", "§4.3.1"),
        ("joint_beats_inner", "Joint beats inner product", "§4.3.1"),
        ("mine_needs_joint", "MINE needs joint on Gaussians", "§4.3.1"),
        ("infonce_is_robust", "InfoNCE's critic does not matter", "§4.3.1"),
        ("bilinear_smile_is_low", "Bilinear SMILE reads low on Gaussians", "§4.3.1"),
        ("bilinear_smile_holds", "Elsewhere it does not", "§4.3.1"),
        ("easier_than_gaussians", "Real data is easier than Gaussians", "Fig. 4.3"),
        ("dv_explodes", "DV explodes only on Gaussians", "§4.3.1"),
        ("mixed_like_text", "Image–text pairs behave like text", "Fig. 4.4"),
        ("smile_is_best", "SMILE is best", "§4.3.3"),
        ("nwj_beats_smile", "Large MI, images: NWJ and MINE beat SMILE", "§4.3.3"),
    ),
    *_of(
        "estimator_factors",
        ("depth", "Deeper critics are no better", "§4.3.2"),
        ("sources", "Many sources defeat estimation", "§4.3.4"),
        ("dimension", "Dimension does not matter", "§4.3.5"),
        ("nuisance", "Nuisance defeats estimation", "§4.3.6"),
    ),
    *_of(
        "representations",
        ("through_a_flow", "Estimates survive invertible networks", "Fig. 4.10"),
        ("through_an_encoder", "They survive a trained encoder", "Fig. 4.10"),
        ("encoder_helps", "Under nuisance, an encoder helps", "Fig. 4.11"),
        ("top_layers", "Top layers are tighter", "Fig. 4.12"),
    ),
]
BIT_CHANNEL = _of(
    "bit_masking",
    ("beats_top", "Masking low-entropy bits beats masking high-entropy ones"),
    ("beats_random", "It beats masking random ones"),
    ("beats_none", "It beats no mask"),
    ("no_overfitting", "The game does not overfit", "Fig. 10"),
)
# heading -> what its figures are, and its rows
PAPERS = {
    "Lee (2023), chapter 5": (
        "Figures without a unit are correlations. K is the training batch, set against 256. Limited by "
        "training: some encoder's loss ended at chance. A peak is one inner strength minus one end, each the "
        "best on validation images.",
        CHAPTER_5,
    ),
    "Lee (2023), chapter 4": (
        "Figures are differences in bits, mostly of error; a diverged critic's error counts as 10. Limited by "
        "training: [no plateau](estimator-benchmark.md#results) was shown.",
        CHAPTER_4,
    ),
    "Schoots & Cope (2023)": (
        "Figures are points of accuracy on shifted images, with a quarter of the bits masked. The paper's are its "
        "means over the same k. `bit_masking` trains on CDP with a nearly hard channel, the others on CIFAR-10.",
        BIT_CHANNEL,
    ),
}
