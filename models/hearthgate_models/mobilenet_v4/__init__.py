"""timm's MobileNetV4.

checkpoint  gets a checkpoint's two files from a folder or from Hugging Face
network     reads its tensors into float layers, for `builder`
general     the pinned ImageNet checkpoint
"""
