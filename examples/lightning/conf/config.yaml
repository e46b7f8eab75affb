seed: 0
epochs: 20
ckpt_path: null
model:
  width: 64
  lr: 0.003
