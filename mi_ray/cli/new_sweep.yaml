# Run this with `mi-ray run FILE`; add --dry-run to see the trials first.
name: my-study
question: Which temperature gives the best features?
# extends: infomin            # start from a built-in sweep (`mi-ray list`)

base:                         # settings of every trial; nested or dotted keys
  data: {name: cdp, n_train: 4096, n_test: 1024}
  # data: {name: images, path: photos, size: 32}    # your own; relative to this file
  encoder.name: small_cnn     # or resnet18, any timm model, my_module:make_encoder
  train.pairing: class        # or simclr (needs no labels), supcon, class:TASK
  train.epochs: 3
  critic.steps: 100

grid:                         # every combination runs
  train.temperature: [0.1, 0.5]

seeds: 2                      # one seed can never tell two settings apart
control: true                 # also measure the untrained encoder

# ablate:                     # named changes to the base, each compared with it
#   no jitter: {augment.jitter: 0}
# tune: {train.lr: [0.001, 0.003, 0.01]}           # each setting gets its own best
# decide: {metric: accuracy, margin: 0.01, max_seeds: 20}   # add seeds until each row is decided

# sample:                     # axes that are drawn at random
#   train.lr: {loguniform: [1e-3, 3e-2]}
#   augment.jitter: {uniform: [0, 1]}
#   train.optimizer: {choice: [adamw, lars]}
# samples: 8

# search:                     # let Optuna choose the points, and ASHA stop weak trials
#   metric: accuracy
#   trials: 30                # or minutes: 480
