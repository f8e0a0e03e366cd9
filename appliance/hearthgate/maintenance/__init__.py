"""Looking after the box: the work that is not filtering, which commands and the admin site call.

    health      the quick checks behind Home and `hearthgate status`
    verdicts    turns the results of the services' own `checks` into one verdict for each
    doctor      those, and the slower checks behind `hearthgate doctor`
    bug_report  what `doctor --report` prints, which has nothing about the household
    guessing    the record that someone has been guessing the password
    backup      makes and restores encrypted backups
    cleanup     the daily tidying, which is `hearthgate upkeep`
    first_boot  applies the text file on the SD card's boot partition

A check yields *notices*, each with a topic, a problem and a fix. A notice is a *fault* or a mere note.
The box is *protecting* while every check that it needs has a fresh pass.
"""
