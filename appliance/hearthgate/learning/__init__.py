"""Turning what a parent teaches into custom categories, which change scores but never the model.

    proxy --embeddings--> activity.db --`clustering`--> clusters --a parent names one--+
    "this was fine", or a folder of `examples` ----------------------------------------+--> training sets
    training sets --`training`, with its held-out check--> categories in settings.db --> the scan workers

    jobs        starts a job, clustering or training, in a subprocess and waits for its result
    main        that subprocess. It exits, so no service loads scikit-learn or holds the arrays
    setup       fetches the embedder at learning's first use, and renews what was kept before that
    clustering  groups the stored embeddings, for a parent to name
    examples    embeds pictures outside the proxy: files, thumbnails and test cards
    training    chooses each category's negatives among the stored `pictures`, and checks the category
    fitting     finds a category's linear model and its threshold

An *embedding* is a vector that says what a picture is like. The *embedder* is the general network that makes
it. A *legacy* embedding was made by the filter's own model instead, as is a legacy example or category.
A *custom category* is a linear model of some *examples*, which gives each picture a *similarity*, and a
*threshold*. A *block* category ("unwanted" to parents) raises the score of a picture that is over its
threshold, and an *allow* category ("fine") lowers it. A *training set* is a category as it was taught,
before it has a threshold. To *promote* a training is to put its categories in force.

A picture is *flagged* if the untrusted zone would block it, and *ordinary* if not. An allow category
*clears* a flagged picture by taking its score below that zone's threshold. A picture is *protected* if the
model is so sure of it that no category may clear it. docs/learning.md has the checks and the figures.
"""
