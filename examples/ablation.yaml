# mi-ray run examples/ablation.yaml --set images=PATH
# PATH holds labelled images in any form of docs/images.md. The README shows the result on CIFAR-10.
name: views
question: Which of SimCLR's augmentations does a small encoder need?
variables: {images: null}

base:
  data: {name: images, path: "${images}", size: 32, limit: 4000}
  train.epochs: 5
  measure.only: probe

ablate:
  no crop: {augment.crop_scale: 1}
  no colour: {augment.jitter: 0, augment.grey_probability: 0}
  no flip: {augment.flip_probability: 0}

tune: {train.lr: [0.001, 0.003, 0.01]}
decide: {metric: accuracy, margin: 0.015, max_seeds: 12}
