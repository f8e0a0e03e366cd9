"""From a household's corrections to a trained, checked and promoted overlay.

    proxy --embeddings--> activity.db --`clustering`--> clusters --a parent names one--+
    "this was fine", or a folder of `examples` ----------------------------------------+-> categories
    categories --`training`, with its held-out check--> an overlay in settings.db --> the scan workers

`jobs` runs clustering and training in `child`, a low-priority process that exits, so that no service
loads scikit-learn or holds the arrays.
"""
