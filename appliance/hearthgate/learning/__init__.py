"""Turning what a parent teaches into custom categories, which change scores but never the model.

    proxy --embeddings--> activity.db --`clustering`--> clusters --a parent names one--+
    "this was fine", or a folder of `examples` ----------------------------------------+--> training sets
    training sets --`training`, with its held-out check--> categories in settings.db --> the scan workers

    jobs        starts a job, clustering or training, in a subprocess and waits for its result
    main        that subprocess. It exits, so no service loads scikit-learn or holds the arrays
    clustering  groups the stored embeddings, for a parent to name
    examples    embeds the pictures that did not come through the proxy: files and test cards
    training    finds each category's threshold, and checks the category

An *embedding* is a vector that says what a picture is like. The model's *whitening* scales embeddings so
that their cosines measure *similarity*. A *custom category* is some *examples* and a similarity
*threshold*. A *block* category ("unwanted" to parents) raises the score of a picture that is over its
threshold, and an *allow* category ("fine") lowers it. A *training set* is a category as it was taught,
before it has a threshold. To *promote* a training is to put its categories in force.

A picture is *flagged* if the untrusted zone would block it, and *ordinary* if not. An allow category
*clears* a flagged picture by taking its score below that zone's threshold. A picture is *protected* if the
model is so sure of it that no category may clear it. docs/learning.md has the checks and the figures.
"""
