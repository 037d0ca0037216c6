"""Which metric predicts the accuracy of frozen, pretrained encoders?

Lee (2023), section 5.3.2 and figure 4.13. Name your own with `--grid encoder.name=A,B,C`: timm names,
Hugging Face ids or checkpoint files. `laptop` downloads three, one of which needs the `hf` extra.
"""

from mi_ray import Sweep
from mi_ray.sweeps import _presets as shared

LAPTOP_ENCODERS = ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "facebook/dinov2-small"]
# Those of Tables 5.1 and 5.2 that timm publishes. Add the others (VISSL's, SupCon's, MoCo's) as files.
PAPER_ENCODERS = [
    "timm/resnet50.tv_in1k",
    "timm/swin_base_patch4_window7_224.ms_in22k_ft_in1k",
    *(f"timm/vit_{size}_patch16_224.augreg_in21k_ft_in1k" for size in ("tiny", "small", "base")),
    *(f"timm/vit_{size}_patch16_224.dino" for size in ("small", "base")),
    *(f"timm/deit_{size}_patch16_224.fb_in1k" for size in ("tiny", "small", "base")),
    *(f"timm/pit_{size}_224.in1k" for size in "sb"),
    *(f"timm/cait_xxs{depth}_224.fb_dist_in1k" for depth in (24, 36)),
]

sweep = Sweep(
    name="pretrained",
    question=__doc__,
    report="pretrained",
    base=shared.MAIN_TASK
    | {"train.epochs": 0, "data": {"n_train": 320, "n_val": 128, "n_test": 192}}
    | {"critic.steps": 90, "measure.views": 2},
    grid={"encoder.name": LAPTOP_ENCODERS},
    control=["pixels"],
    claims=shared.METRIC_CLAIMS | {"mi_explains": {"rule": "above", "margin": 0.5}},  # most of the variance
    earlier_editions=[shared.first_edition({"data.n_test": 192, "measure.view_images": 32}, control=False)],
    presets={
        # Views of a whole batch of images put the ceiling of SimCLR MI at 9 bits.
        "laptop": {"base": shared.HARD | {"data.n_test": 256, "measure.view_images": 256}},
        "smoke": {
            "base": shared.SMOKE | {"train.epochs": 0},
            "grid": {"encoder.name": ["small_cnn_narrow", "small_cnn", "small_cnn_wide"]},  # random weights
        },
        "paper": {
            "base": shared.PAPER_MEASURES
            | {"critic.batch_size": 512, "measure.augment": shared.IMAGENET_VIEWS},
            "grid": {"encoder.name": PAPER_ENCODERS},
            "arms": {
                "ImageNet-100": {"data": {"name": "imagenet100", "path": "${imagenet100}"}},
                "ImageNet-1k": {"data": {"name": "imagenet", "path": "${imagenet}"}},
            },
            "variables": shared.DATA_PATHS,
        },
    },
)

if __name__ == "__main__":
    sweep.main()
