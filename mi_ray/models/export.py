"""Encoders as safetensors files."""

import json

from safetensors.torch import save

from mi_ray.models.encoder import Encoder


def encoder_to_bytes(encoder: Encoder) -> bytes:
    tensors = {
        key: value.detach().cpu().contiguous().clone() for key, value in encoder.backbone.state_dict().items()
    }
    return save(tensors, {"mi_ray": json.dumps(encoder.info, sort_keys=True)})
