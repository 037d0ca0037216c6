base:
  data: {name: images, path: photos, size: 32, limit: 4000}
  method.name: byol
  train: {epochs: 5, lr: 0.002}
  augment: {crop_scale: 0.2, jitter_saturation: 1, solarize_probability: 0}   # the same views for all
  measure.only: probe,knn
ablate:
  mine: {method.name: "mine:Mine"}
  mine, no repulsion: {method.name: "mine:Mine", method.repel: 0}
seeds: 3
