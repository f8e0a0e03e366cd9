"""Makes a model folder from a timm MobileNetV4 checkpoint. `hearthgate model import` takes these steps:

    output    reserves the folder, which appears whole or not at all
    grades    gives each of the checkpoint's classes the grade and the weight that the user chose
    credit    finds the licence, and says where the weights came from
    build     quantises the network by some of the user's photos, and writes it with a manifest
    fidelity  compares int8 with float on other photos, and refuses a build that is broken

`calibrate` then fits the thresholds, as it does for any model.
"""
