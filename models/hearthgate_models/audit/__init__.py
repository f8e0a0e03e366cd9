"""Measures how steady, how fair and how accurate a model is. docs/audit.md explains the methods.

    changes     what is done to a picture, or to a pair
    trials      scores each changed picture by the proxy's path
    skin        the 1996 baseline, for comparison only
    examine     all that is measured of one file, in a worker
    invariance  what each change does to scores and verdicts
    labels      reads the CSV that puts pictures into groups
    groups      false blocks and flips by group
    graded      reads folders that the owner has sorted by grade
    roc         accuracy on those folders
    inference   the statistical tests
    study       runs all of the above
    report      writes HTML, with `plots`, and CSV and JSON; `summary` is for the terminal

`quick` is the short audit of `model use`. It and `changes`, `trials`, `labels` and `graded` work without the
`audit` extra.
"""
