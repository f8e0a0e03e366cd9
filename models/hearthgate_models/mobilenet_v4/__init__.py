"""timm's MobileNetV4.

checkpoint  gets a checkpoint's files from a folder or from Hugging Face
config      reads its config.json, and refuses the variants that `network` would build wrongly
tensors     reads its model.safetensors
network     turns its tensors into float layers, for `builder`
general     the pinned ImageNet checkpoint
"""
