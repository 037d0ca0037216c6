"""One trial of each kind: the library's stages, put in order."""

# name -> (its config class, its function(config, context=None) -> Outcome)
TRAINABLES = {
    "encoder": ("mi_ray.config.encoder_trial:EncoderTrial", "mi_ray.trainables.encoder:run"),
}
