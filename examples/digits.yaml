base:
  data: {name: digits, size: 16}   # yours: {name: images, path: photos, size: 32}
  train.epochs: 3
  measure.only: probe
ablate:                            # each changes the base in one way
  no crop: {augment.crop_scale: 1}
  with labels: {train.pairing: class}
decide: {metric: accuracy, margin: 0.02, max_seeds: 8}
