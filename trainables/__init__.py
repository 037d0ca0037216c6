"""One trial of each kind: the library's stages, put in order."""

# name -> (its config class, its function(config, context=None) -> Outcome)
TRAINABLES = {
    "encoder": ("mi_ray.config.encoder_trial:EncoderTrial", "mi_ray.trainables.encoder:run"),
    "bit_masking": ("mi_ray.config.bit_trial:BitTrial", "mi_ray.trainables.bit_masking:run"),
    "estimator": ("mi_ray.config.estimator_trial:EstimatorTrial", "mi_ray.trainables.estimator:run"),
}
__all__: list[str] = []
