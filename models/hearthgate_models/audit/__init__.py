"""Measures how steady, how fair and how accurate a model is. docs/audit.md explains the methods.

    study       runs a whole audit
    examine     measures one file, in a worker
    changes     what is done to a picture, or to a pair
    trials      scores each changed picture as the proxy would
    skin        the 1996 baseline, for comparison only
    invariance  what each change does to scores and verdicts
    labels      puts pictures into groups, by a CSV or by subfolder
    groups      compares false blocks and flips between groups
    graded      reads folders that the owner has sorted by grade
    roc         accuracy on those folders
    statistics  the statistical tests
    report      writes HTML, with `plots`, and CSV and JSON; `summary` is for the terminal
    quick       the short audit that `model use` runs

Terms:

    family       changes of one kind, such as every padding; the command line calls it a kind
    trial        one change to one picture, with the scores before and after
    verdict      whether a score reaches a zone's threshold
    flip         a verdict that a change reverses
    false block  an ordinary picture that reaches a zone's threshold

The fields of the results' dataclasses are the keys of audit.json and the columns of the CSV files.
`quick`, `changes`, `trials`, `labels` and `graded` work without the `audit` extra.
"""
